tw_test(hopper_test attention_test.cpp control_test.cpp corners_test.cpp gathers_test.cpp mma_sync_test.cpp
        phases_test.cpp pointers_test.cpp products_test.cpp schedule_test.cpp scheduler_test.cpp
        stores_test.cpp variations_test.cpp views_test.cpp LIBRARIES tilewright)
target_compile_definitions(hopper_test_objects PRIVATE TW_PTXAS="${TW_PTXAS}")

# The text goes into the program, which may run on another machine.
file(READ schedule.mlir schedule)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS schedule.mlir)
file(CONFIGURE OUTPUT schedule.inc CONTENT "R\"mlir(@schedule@)mlir\"" @ONLY)
