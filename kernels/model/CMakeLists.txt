tw_component(tw_model_kernels activations.cpp adamw.cpp cross_entropy.cpp embedding.cpp norm_backward.cpp
             quantize_fp8.cpp rms_norm.cpp rope.cpp sampling.cpp)
target_precompile_headers(tw_model_kernels PRIVATE <tilewright/tilewright.h>)
