if(NOT TW_SANITIZE)  # Python has no sanitizer's runtime
  find_package(Python3 REQUIRED)
  add_test(NAME bench_scripts COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/scripts_test.py
                                      ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
endif()

# The library's costs of a matmul's tiles are those that their data gives.
add_test(NAME fitted_tiles COMMAND tw-fit-tiles ${PROJECT_SOURCE_DIR}/kernels/matmul/wgmma_times.csv)
