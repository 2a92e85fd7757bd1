tw_component(tw_kernels cumsum.cpp elementwise.cpp launch.cpp layer_norm.cpp masked_mean.cpp matmul.cpp matmul_plan.cpp matmul_tiles.cpp softmax.cpp
             tiling.cpp)
add_subdirectory(model)
tw_component(tw_attention attention.cpp attention_checks.cpp attention_plan.cpp paged_attention.cpp
             paged_attention_plan.cpp write_cache.cpp)
tw_component(tw_weights grouped_matmul.cpp quantized_formats.cpp quantized_matmul.cpp quantized_matvec.cpp)
