add_library(tilewright_bench MODULE own_entries.cpp shim.cpp)
target_link_libraries(tilewright_bench PRIVATE tilewright_registry)

add_executable(tw-unroll unroll.cpp)
target_link_libraries(tw-unroll PRIVATE tilewright tw_internal)
add_executable(tw-latency latency.cpp)
target_include_directories(tw-latency SYSTEM PRIVATE ${TW_CUDA_INCLUDE})
target_link_libraries(tw-latency PRIVATE tw_internal tilewright)
add_executable(tw-fit-tiles fit_tiles.cpp ${PROJECT_SOURCE_DIR}/kernels/matmul/wgmma_tiles.cpp)
target_link_libraries(tw-fit-tiles PRIVATE tw_internal tilewright_runtime)
add_executable(tw-whole-model whole_model.cpp)
target_link_libraries(tw-whole-model PRIVATE tw_internal tilewright)
# A graph replays its launches, so the host's speed does not count.
target_compile_options(tw-whole-model PRIVATE -O0)

# What pack.sh builds.
add_custom_target(tw_bench_programs DEPENDS tilewright_bench tw-fit-tiles tw-ladder tw-latency tw-unroll tw-whole-model)
