tw_component(tw_compiler MLIR compile.cpp diagnostics.cpp passes/expand_debug.cpp target.cpp text.cpp)
add_subdirectory(interp)
