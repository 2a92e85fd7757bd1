add_library(tilewright_bench MODULE shim.cpp)
target_link_libraries(tilewright_bench PRIVATE tilewright)

# What pack.sh builds.
add_custom_target(tw_bench_programs DEPENDS tilewright_bench)
