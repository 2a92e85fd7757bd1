tilewright_add_bundle(sample SOURCES kernels.cpp)
target_compile_options(sample_definition PRIVATE -O0)

# Only the small runtime, and the header that was stored with the old bundle.
tw_test(bundle_test launch_test.cpp format_test.cpp from_c_test.cpp LIBRARIES sample tilewright_runtime)
set_source_files_properties(launch_test.cpp format_test.cpp from_c_test.cpp aot_test.cpp PROPERTIES
                            COMPILE_DEFINITIONS TW_BUNDLE_TEST_DIR="${CMAKE_CURRENT_SOURCE_DIR}")

tw_test(aot_test aot_test.cpp LIBRARIES tilewright)
add_dependencies(aot_test sample)
