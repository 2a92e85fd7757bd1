tw_component(tw_ir_kernel MLIR ir_kernel.cpp)
