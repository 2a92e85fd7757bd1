tw_component(tw_autotuner AOT autotuner.cpp json_file.cpp problem.cpp search.cpp trial_memory.cpp
             tuning_document.cpp tuning_file.cpp)
