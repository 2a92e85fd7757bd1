file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
tw_component(tw_kernels AOT ${sources})
target_precompile_headers(tw_kernels PRIVATE <tilewright/tilewright.h>)
