add_library(tilewright_bench MODULE shim.cpp)
target_link_libraries(tilewright_bench PRIVATE tilewright)

add_executable(tw-unroll unroll.cpp)
target_link_libraries(tw-unroll PRIVATE tilewright tw_internal)

# What pack.sh builds.
add_custom_target(tw_bench_programs DEPENDS tilewright_bench)
