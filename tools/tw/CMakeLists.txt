find_package(CLI11 REQUIRED)

add_subdirectory(registry)

# The registry with the command line's `name=value`s. The tests of the library share it.
add_library(tw_workloads OBJECT library.cpp settings.cpp)
target_link_libraries(tw_workloads PUBLIC tilewright_registry)

# One file for each command. Parsing a command line needs no optimisation, and CLI11 builds faster without.
add_executable(tw main.cpp aot.cpp bench.cpp cache.cpp doctor.cpp dump.cpp list.cpp profile.cpp run.cpp
               bundle_listing.cpp files.cpp inputs.cpp options.cpp process.cpp profile_report.cpp record.cpp
               ttir_files.cpp)
target_compile_options(tw PRIVATE -O0)
target_precompile_headers(tw PRIVATE <CLI/CLI.hpp> <fmt/format.h>)
target_compile_definitions(tw PRIVATE TW_VERSION="${PROJECT_VERSION}")
target_link_libraries(tw PRIVATE tw_workloads CLI11::CLI11)
add_subdirectory(explain)
