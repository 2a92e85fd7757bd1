if(TW_SANITIZE)
  return()  # a user's build line has no sanitizer's runtime
endif()

function(tw_example_test source compiler_name devices)
  get_filename_component(name ${source} NAME_WE)
  add_test(NAME example_${name}_${compiler_name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build_and_run.sh ${PROJECT_BINARY_DIR}/tilewright.pc ${source} "${devices}" ${ARGN})
endfunction()

# After a set-up from conda-forge, the system's g++ may be older than the library's libstdc++.
find_program(gxx g++ NO_CACHE)
execute_process(COMMAND ${gxx} -dumpversion OUTPUT_VARIABLE gxx_version)
if(NOT gxx_version VERSION_GREATER_EQUAL 12)
  set(gxx FALSE)
endif()
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/examples/*.cpp)
foreach(source ${examples})
  tw_example_test(${source} default "interp sim:sm_80 sim cuda" ${CMAKE_CXX_COMPILER} -std=c++20 -Wall -Wextra -Werror)
  if(gxx)
    tw_example_test(${source} gcc "interp" ${gxx} -std=c++20 -Wall -Werror)
    tw_example_test(${source} gcc17 "interp" ${gxx} -std=c++17 -Wall -Werror)
  endif()

  # So that the linters see it.
  get_filename_component(name ${source} NAME_WE)
  add_library(example_${name} OBJECT ${source})
  target_link_libraries(example_${name} PRIVATE tw_test_settings)
endforeach()

set(llama ${PROJECT_SOURCE_DIR}/docs/examples/llama/main.cpp)
add_executable(llama ${llama})
target_compile_options(llama PRIVATE -O0)
target_link_libraries(llama PRIVATE tilewright)
add_test(NAME example_llama COMMAND llama)

add_executable(gpt2 ${PROJECT_SOURCE_DIR}/docs/examples/gpt2/main.cpp)
target_compile_options(gpt2 PRIVATE -O0)
target_link_libraries(gpt2 PRIVATE tilewright)
add_test(NAME example_gpt2 COMMAND gpt2)

# For tools/test_model.sh.
add_executable(llama_logits llama_logits.cpp)
target_compile_options(llama_logits PRIVATE -O0)
target_link_libraries(llama_logits PRIVATE tw_internal tilewright)

# NVIDIA's wheels, as the set-up installs them, lack the headers that nvcc needs.
get_filename_component(toolkit ${TW_CUDA_INCLUDE} DIRECTORY)
if(gxx AND EXISTS ${toolkit}/bin/nvcc AND EXISTS ${toolkit}/include/crt/host_config.h)
  tw_example_test(${PROJECT_SOURCE_DIR}/docs/examples/cuda_stream.cu nvcc "cuda" ${toolkit}/bin/nvcc -std=c++17 -arch=sm_80)
  if(EXISTS /dev/nvidiactl)  # all that nvcc adds to this one is a CUDA graph
    tw_example_test(${llama} nvcc "cuda" ${toolkit}/bin/nvcc -x cu -std=c++20 -arch=sm_80)
  endif()
endif()
