# Only ggml's headers are read. Its functions come from the program that loads the back end.
set(TW_GGML_SOURCE "" CACHE PATH "ggml's folder in the pinned llama.cpp, to build libggml-tilewright.so")
if(NOT TW_GGML_SOURCE)
  return()
endif()

set(commit f5e6915c28f10330885fcb9243a93ae98d3115ab)
file(SHA256 ${TW_GGML_SOURCE}/include/ggml.h public_hash)
file(SHA256 ${TW_GGML_SOURCE}/src/ggml-backend-impl.h private_hash)
string(SHA256 hash ${public_hash}${private_hash})
if(NOT hash STREQUAL 0545272c00596c2799b3abbd6f1e6c2771cb24acbee1e4e6474a7861275e98df)
  message(FATAL_ERROR "${TW_GGML_SOURCE} is not the ggml of llama.cpp ${commit}, which is the only one supported. "
                      "tools/build_ggml.sh fetches it.")
endif()

add_library(tw_ggml_headers INTERFACE)
target_include_directories(tw_ggml_headers SYSTEM INTERFACE ${TW_GGML_SOURCE}/include ${TW_GGML_SOURCE}/src)
target_compile_definitions(tw_ggml_headers INTERFACE TW_GGML_VERSION="1.0.0" TW_GGML_COMMIT="${commit}")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(ggml-tilewright MODULE ${sources})
target_link_libraries(ggml-tilewright PRIVATE tw_internal tw_ggml_headers tilewright)
target_precompile_headers(ggml-tilewright PRIVATE <tilewright/tilewright.h>)
# Threads that compile, and the driver's callbacks, outlive ggml's handle.
target_link_options(ggml-tilewright PRIVATE LINKER:-z,nodelete)
