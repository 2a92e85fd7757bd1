tw_component(tw_autotuner autotuner.cpp choices_file.cpp search.cpp trial_memory.cpp)
