tilewright_add_bundle(sample SOURCES kernels.cpp)
target_compile_options(sample_definition PRIVATE -O0)

# Only the small runtime, and the headers that were stored with the old bundles.
tw_test(bundle_test launch_test.cpp format_test.cpp from_c_test.cpp release_test.cpp LIBRARIES sample tilewright_runtime)

tw_test(bundle_driver_test driver_test.cpp LIBRARIES sample tilewright_runtime stand_in_driver)
target_include_directories(bundle_driver_test_objects SYSTEM PRIVATE ${TW_CUDA_INCLUDE})
if(TW_SANITIZE)
  target_compile_definitions(bundle_driver_test_objects PRIVATE TW_SANITIZE)
endif()
target_link_options(bundle_driver_test PRIVATE LINKER:--disable-new-dtags)

file(GLOB tests *_test.cpp)
set_property(SOURCE ${tests} PROPERTY COMPILE_DEFINITIONS TW_BUNDLE_TEST_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
