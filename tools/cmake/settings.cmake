set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

add_compile_options(-Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers -ffunction-sections)
add_link_options(LINKER:--gc-sections LINKER:--as-needed)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
  add_link_options(-fuse-ld=lld)
endif()
if(TW_SANITIZE)
  add_compile_options(-fsanitize=${TW_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${TW_SANITIZE})
endif()

find_program(TW_CCACHE ccache)
if(TW_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${TW_CCACHE})
endif()

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

add_library(tw_headers INTERFACE)
target_include_directories(tw_headers INTERFACE ${PROJECT_SOURCE_DIR}/runtime/include
                           ${PROJECT_SOURCE_DIR}/frontend/include ${PROJECT_SOURCE_DIR}/kernels/include)

# What the project's own sources get. fmt is header-only so that users' machines need no copy of it.
add_library(tw_internal INTERFACE)
target_include_directories(tw_internal INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
target_link_libraries(tw_internal INTERFACE tw_headers fmt::fmt-header-only Threads::Threads ${CMAKE_DL_LIBS})

# tw_component(NAME [RUNTIME] [MLIR] SOURCES...) is an object library inside libtilewright.
# RUNTIME puts it in libtilewright_runtime too; MLIR gives it MLIR's headers, precompiled.
function(tw_component name)
  cmake_parse_arguments(arg "RUNTIME;MLIR" "" "" ${ARGN})
  add_library(${name} OBJECT ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC tw_internal)
  target_link_libraries(tilewright PRIVATE ${name})
  if(arg_RUNTIME)
    target_link_libraries(tilewright_runtime PRIVATE ${name})
  endif()
  if(arg_MLIR)
    tw_use_mlir(${name})
  endif()
endfunction()
