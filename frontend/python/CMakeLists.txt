# The Python package: a project of its own, which `pip install` builds.
cmake_minimum_required(VERSION 3.25)
project(TilewrightPython LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Only one that is asked for by name: the package's sources and the library's must be of one version.
if(Tilewright_ROOT OR DEFINED ENV{Tilewright_ROOT})
  find_package(Tilewright CONFIG REQUIRED NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH)
else()
  add_subdirectory(../.. tilewright)
endif()
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# The kernel library's entries are compiled already, in a library that lies beside libtilewright. It is private, so it
# is no imported target.
set(library_folder $<TARGET_FILE_DIR:Tilewright::tilewright>)
add_library(bound_library INTERFACE)
target_include_directories(bound_library INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/../..)
target_link_directories(bound_library INTERFACE ${library_folder})
target_link_libraries(bound_library INTERFACE -ltilewright_registry Tilewright::tilewright)

add_executable(write_module library/write_module.cpp)
target_link_libraries(write_module PRIVATE bound_library)
add_custom_target(kernels_module ALL COMMAND write_module kernels.py BYPRODUCTS kernels.py)

nanobind_add_module(_core NOMINSIZE binding/arrays.cpp binding/call.cpp binding/module.cpp binding/placement.cpp
                    binding/triton.cpp)
target_link_libraries(_core PRIVATE bound_library)
# RPATH, unlike RUNPATH, goes before LD_LIBRARY_PATH, where another build of the library may lie.
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)
target_link_options(_core PRIVATE LINKER:--disable-new-dtags)

# The wheel's notices are the library's, and those of what the binding adds.
include(${PROJECT_SOURCE_DIR}/../../tools/cmake/notices.cmake)
if(NOT EXISTS "${Tilewright_NOTICES}")
  message(FATAL_ERROR "The library has no THIRD_PARTY_NOTICES, so it cannot be packaged. A warning from configuring "
                      "it names the licence text that is missing.")
endif()
file(READ "${Tilewright_NOTICES}" notices)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${Tilewright_NOTICES}")
tw_add_notice(notices NAME nanobind BESIDE ${nanobind_DIR} CONDA nanobind
              FILES nanobind-*.dist-info/licenses/* share/doc/nanobind-dev/copyright)
find_file(robin_map tsl/robin_map.h HINTS ${nanobind_DIR}/../ext/robin_map/include REQUIRED NO_CACHE)
tw_add_notice(notices NAME robin-map HEADERS ${robin_map})
tw_install_notices(notices DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT Unspecified)

# The package carries the library, `tw`, and the headers that a file of kernels needs.
install(TARGETS _core DESTINATION tilewright)
install(FILES ${PROJECT_BINARY_DIR}/kernels.py DESTINATION tilewright)
install(PROGRAMS $<TARGET_FILE:Tilewright::tw> DESTINATION tilewright/bin)
install(PROGRAMS $<TARGET_FILE:Tilewright::tilewright> DESTINATION tilewright/lib
        RENAME $<TARGET_SONAME_FILE_NAME:Tilewright::tilewright>)
install(PROGRAMS ${library_folder}/libtilewright_registry.so DESTINATION tilewright/lib)
get_target_property(header_folders Tilewright::headers INTERFACE_INCLUDE_DIRECTORIES)
list(TRANSFORM header_folders APPEND /tilewright)
install(DIRECTORY ${header_folders} include/tilewright DESTINATION tilewright/include)
