tw_test(weights_test weights_test.cpp LIBRARIES tw_workloads tilewright)
