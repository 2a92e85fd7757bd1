tw_test(hopper_test attention_test.cpp products_test.cpp views_test.cpp LIBRARIES tilewright)
