tw_test(model_test sampling_test.cpp steps_test.cpp training_test.cpp LIBRARIES tw_workloads tilewright)
