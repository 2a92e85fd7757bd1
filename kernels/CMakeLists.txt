file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
tw_component(tw_kernels AOT ${sources})
target_precompile_headers(tw_kernels PRIVATE <tilewright/tilewright.h>)
# Most of it traces a kernel once, and is half the size this way.
target_compile_options(tw_kernels PRIVATE -Os)
