tw_test(model_test decoder_test.cpp sampling_test.cpp steps_test.cpp training_test.cpp LIBRARIES tw_workloads tilewright)
