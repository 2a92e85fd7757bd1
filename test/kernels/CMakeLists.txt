tw_test(kernels_test elementwise_test.cpp rows_test.cpp LIBRARIES tw_workloads tilewright)

tw_test(matmul_test ladder_test.cpp matmul_forms_test.cpp matmul_test.cpp LIBRARIES tw_ladder_steps tw_workloads tilewright)
add_test(NAME sgemm_ladder COMMAND tw-ladder --device sim --report)

if(TW_PTXAS)
  tw_test(spills_test model_spills_test.cpp spills_test.cpp LIBRARIES tw_workloads tilewright)
  target_compile_definitions(spills_test_objects PRIVATE TW_PTXAS="${TW_PTXAS}")
else()
  message(WARNING "ptxas was not found, so the test for register spills is left out")
endif()
