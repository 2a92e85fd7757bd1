add_subdirectory(trace)
add_subdirectory(kernel)
add_subdirectory(autotuner)
add_subdirectory(explain)
