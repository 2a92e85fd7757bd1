tw_component(tw_sim RUNTIME access_report.cpp simulator.cpp)
