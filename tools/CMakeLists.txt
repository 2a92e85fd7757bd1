add_subdirectory(bench)
add_subdirectory(fuzz)
add_subdirectory(tw)
