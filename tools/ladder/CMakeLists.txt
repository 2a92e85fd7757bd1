add_library(tw_ladder_steps OBJECT steps.cpp)
target_link_libraries(tw_ladder_steps PUBLIC tw_internal tilewright)

add_executable(tw-ladder cublas.cpp main.cpp)
target_link_libraries(tw-ladder PRIVATE tw_ladder_steps)
