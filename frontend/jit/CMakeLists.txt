tw_component(tw_kernel AOT background.cpp kernel.cpp kernel_state.cpp remarks.cpp settings.cpp variant.cpp warm_up.cpp)
tw_component(tw_kernel_compiling compiled_code.cpp dump.cpp image_cache.cpp)
tw_component(tw_kernel_ir MLIR alias_check.cpp ir_kernel.cpp traced_ir.cpp)

# The disk cache tells one build of the compiler from another by this.
target_link_options(tw_kernel_compiling INTERFACE LINKER:--build-id)
