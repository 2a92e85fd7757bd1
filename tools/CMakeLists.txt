add_subdirectory(bench)
add_subdirectory(fuzz)
add_subdirectory(opt)
add_subdirectory(tw)
