tw_component(tw_kernels checks.cpp cumsum.cpp elementwise.cpp launch.cpp layer_norm.cpp masked_mean.cpp matmul.cpp
             matmul_plan.cpp matmul_tiles.cpp softmax.cpp tiling.cpp)
add_subdirectory(attention)
add_subdirectory(model)
add_subdirectory(weights)
