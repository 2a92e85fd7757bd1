tw_test(attention_test attention_test.cpp paged_test.cpp reference.cpp LIBRARIES tw_workloads tilewright)
