cmake_minimum_required(VERSION 3.25)
include(tools/cmake/default_toolchain.cmake)
project(Tilewright VERSION 0.1.0 LANGUAGES C CXX)

option(TW_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
set(TW_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(tools/cmake/settings.cmake)
include(tools/cmake/llvm.cmake)
include(tools/cmake/cuda.cmake)

# Each folder adds its object libraries to these two with tw_component().
add_library(tilewright SHARED)
add_library(tilewright_runtime SHARED)
foreach(library tilewright tilewright_runtime)
  target_link_libraries(${library} PUBLIC tw_headers)
  target_link_options(${library} PRIVATE LINKER:--exclude-libs,ALL $<$<NOT:$<BOOL:${TW_SANITIZE}>>:LINKER:-z,defs>)
endforeach()

add_subdirectory(runtime)
add_subdirectory(dialects)
add_subdirectory(compiler)
add_subdirectory(frontend)
add_subdirectory(kernels)
add_subdirectory(tools)
if(TW_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
