tw_test(attention_test attention_test.cpp paged_test.cpp LIBRARIES tw_workloads tilewright)
