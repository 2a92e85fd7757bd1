tw_test(tw_command_test command_test.cpp reference_test.cpp LIBRARIES tw_workloads tilewright)
add_dependencies(tw_command_test tw tw-fuzz)
