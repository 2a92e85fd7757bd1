tw_component(tw_triton_import MLIR import_arithmetic.cpp import_control.cpp import_dots.cpp import_library.cpp
             import_memory.cpp import_shapes.cpp imported_kernel.cpp importer.cpp index_facts.cpp)
tw_component(tw_triton syntax.cpp triton_bundle.cpp triton_file.cpp triton_kernel.cpp)
target_include_directories(tw_triton SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
