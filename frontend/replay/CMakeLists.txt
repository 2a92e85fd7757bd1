# What libtilewright_aot has in place of the tracer and the compiler.
add_library(tw_replay OBJECT bundled_code.cpp no_backward.cpp no_compiler.cpp recordings.cpp
            ../autodiff/entry_points.cpp ../trace/entry_points.cpp)
target_compile_definitions(tw_replay PRIVATE TW_HAS_TRACER=0)
target_link_libraries(tw_replay PUBLIC tw_internal)
target_link_libraries(tilewright_aot PRIVATE tw_replay)
