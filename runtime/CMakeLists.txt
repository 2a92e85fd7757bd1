tw_component(tw_runtime_core RUNTIME ${PROJECT_SOURCE_DIR}/tools/cmake/empty.cpp)
add_subdirectory(sim)
