tw_component(tw_kernels cumsum.cpp elementwise.cpp launch.cpp layer_norm.cpp masked_mean.cpp matmul.cpp softmax.cpp
             tiling.cpp)
add_subdirectory(model)
