tw_test(interp_test checks_test.cpp ops_test.cpp waiting_test.cpp LIBRARIES tilewright)
