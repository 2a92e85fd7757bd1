# Where tools/setup.sh has installed from conda-forge.
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/.deps/conda/.installed)
  list(PREPEND CMAKE_PREFIX_PATH ${CMAKE_CURRENT_SOURCE_DIR}/.deps/conda)
endif()

# clang with a precompiled header builds a file that uses MLIR 20 times faster than g++, so it is the default.
if(NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(TW_CLANGXX NAMES clang++-22 clang++-21 NAMES_PER_DIR)
  find_program(TW_CLANG NAMES clang-22 clang-21 NAMES_PER_DIR)
  if(TW_CLANGXX AND TW_CLANG)
    set(CMAKE_CXX_COMPILER ${TW_CLANGXX})
    set(CMAKE_C_COMPILER ${TW_CLANG})
  endif()
endif()
