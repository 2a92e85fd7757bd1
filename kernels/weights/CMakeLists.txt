tw_component(tw_weights grouped_matmul.cpp quantized_formats.cpp quantized_matmul.cpp quantized_matvec.cpp
             unpacked_matmul.cpp)
