tw_component(tw_aot builder.cpp export_state.cpp header.cpp recording.cpp)
