# Programs that the tests start. The second is the first after an edit to a kernel's helper.
add_executable(runtime_probe probe.cpp)
add_executable(runtime_probe_edited probe.cpp)
target_compile_definitions(runtime_probe PRIVATE INCREMENT=1)
target_compile_definitions(runtime_probe_edited PRIVATE INCREMENT=2)
foreach(probe runtime_probe runtime_probe_edited)
  target_link_libraries(${probe} PRIVATE tw_test_settings tilewright)
endforeach()

tw_test(runtime_test backends/residency_test.cpp backends/stream_races_test.cpp cache/disk_cache_test.cpp
        device/buffer_test.cpp device/types_test.cpp LIBRARIES tilewright)
add_dependencies(runtime_test runtime_probe runtime_probe_edited stand_in_driver)

tw_test(derived_arguments_test launch/derived_arguments_test.cpp LIBRARIES tw_runtime_core tw_targets tw_sim)

# It has the driver's name, so it lies in a folder of its own, where only driver_test looks.
add_library(stand_in_driver SHARED stand_in/stand_in.cpp)
set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/stand_in)
target_include_directories(stand_in_driver SYSTEM PRIVATE ${TW_CUDA_INCLUDE})
target_link_libraries(stand_in_driver PRIVATE tw_test_settings tw_sim)

add_library(stand_in_compiler SHARED stand_in/ptx_compiler.cpp)
set_target_properties(stand_in_compiler PROPERTIES OUTPUT_NAME nvidia-ptxjitcompiler SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/stand_in)
target_include_directories(stand_in_compiler SYSTEM PRIVATE ${TW_CUDA_INCLUDE})
target_link_libraries(stand_in_compiler PRIVATE tw_test_settings)
add_dependencies(stand_in_driver stand_in_compiler)

tw_test(driver_test backends/driver_test.cpp backends/gpu_streams_test.cpp LIBRARIES tilewright stand_in_driver)
target_include_directories(driver_test_objects SYSTEM PRIVATE ${TW_CUDA_INCLUDE})
if(TW_SANITIZE)
  target_compile_definitions(driver_test_objects PRIVATE TW_SANITIZE)
endif()
# An RPATH, unlike a RUNPATH, wins over a real driver in LD_LIBRARY_PATH.
target_link_options(driver_test PRIVATE LINKER:--disable-new-dtags)
add_dependencies(driver_test runtime_probe)

# The threaded tests under ThreadSanitizer, for tools/test_sanitized.sh. Only the code that threads share is built again:
# each compile has its own MLIR context, and LLVM itself could not be instrumented.
get_target_property(other_components tilewright LINK_LIBRARIES)
add_library(tw_tsan_objects OBJECT EXCLUDE_FROM_ALL ../main.cpp ../frontend/jit/threads_test.cpp)
target_link_libraries(tw_tsan_objects PUBLIC tw_test_settings)
target_include_directories(tw_tsan_objects SYSTEM PUBLIC ${TW_CUDA_INCLUDE})
target_compile_options(tw_tsan_objects PUBLIC -fsanitize=thread -g1 -DTW_SANITIZE)
foreach(component tw_runtime_core tw_kernel tw_kernel_compiling tw_autotuner)
  list(REMOVE_ITEM other_components ${component})
  get_target_property(folder ${component} SOURCE_DIR)
  get_target_property(sources ${component} SOURCES)
  list(TRANSFORM sources PREPEND ${folder}/ REGEX "^[^/]")
  target_sources(tw_tsan_objects PRIVATE ${sources})
endforeach()
add_executable(threads_tsan EXCLUDE_FROM_ALL backends/driver_test.cpp)
target_link_libraries(threads_tsan PRIVATE tw_tsan_objects ${other_components} stand_in_driver)
target_link_options(threads_tsan PRIVATE -fsanitize=thread LINKER:--build-id LINKER:--disable-new-dtags)

find_library(cudart cudart_static PATHS ${TW_CUDA_INCLUDE}/../lib64 NO_DEFAULT_PATH NO_CACHE)
if(cudart)
  # guest_test.cpp comes last, since its last case leaves the process without CUDA.
  tw_test(guest_test backends/gpu_streams_test.cpp backends/guest_test.cpp
          LIBRARIES tilewright ${cudart} Threads::Threads ${CMAKE_DL_LIBS} rt)
  target_include_directories(guest_test_objects SYSTEM PRIVATE ${TW_CUDA_INCLUDE})
  add_dependencies(guest_test runtime_probe)
  set_tests_properties(guest_test PROPERTIES SKIP_RETURN_CODE 77)
endif()

function(tw_refused name case message)
  add_test(NAME refuses_${name} COMMAND_EXPAND_LISTS COMMAND ${CMAKE_CXX_COMPILER} -std=c++17 -fsyntax-only -DCASE=${case}
           "-I$<JOIN:$<TARGET_PROPERTY:tw_headers,INTERFACE_INCLUDE_DIRECTORIES>,;-I>" ${CMAKE_CURRENT_SOURCE_DIR}/launch/refused.cpp)
  set_tests_properties(refuses_${name} PROPERTIES PASS_REGULAR_EXPRESSION "${message}")
endfunction()
tw_refused(pointer_parameter 1 "cannot be compiled in")
tw_refused(capturing_parameter 2 "cannot be compiled in")
tw_refused(kernel_with_reference 3 "may capture only numbers")
tw_refused(derived_container 4 "cannot be compiled in")
