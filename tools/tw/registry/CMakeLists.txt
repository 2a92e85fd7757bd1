# A shared library, so that `tw`, the tests, the Python package and the benchmarks use one build of its templates.
add_library(tilewright_registry SHARED problem.cpp registry.cpp values.cpp ../attention_reference.cpp ../delta_rule_reference.cpp
            ../reference.cpp attention.cpp elementwise.cpp matmul.cpp norm.cpp quantized.cpp reduce.cpp
            experts.cpp rope.cpp rows.cpp sampling.cpp training.cpp)
target_include_directories(tilewright_registry PUBLIC ${PROJECT_SOURCE_DIR}/frontend/python/include)
target_link_libraries(tilewright_registry PUBLIC tw_internal tilewright)
# There are hundreds of template instances, which -Os builds sooner and a third smaller.
target_compile_options(tilewright_registry PRIVATE -Os)
target_precompile_headers(tilewright_registry PRIVATE <fmt/ranges.h> <tilewright/kernels.h> <tilewright/python/entries.h>)
set_target_properties(tilewright_registry PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS tilewright_registry LIBRARY COMPONENT tools)
