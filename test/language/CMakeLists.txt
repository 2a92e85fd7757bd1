file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
tw_test(language_test probe.cpp ${sources} LIBRARIES tilewright)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(includes -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/frontend/include -I${PROJECT_SOURCE_DIR}/runtime/include)

# Every snippet in the language's pages is compiled, and each kernel among them is compiled to PTX.
set(pages language.md reference.md from-triton.md)
list(TRANSFORM pages PREPEND ${PROJECT_SOURCE_DIR}/docs/)
set(snippets ${CMAKE_CURRENT_BINARY_DIR}/snippets.cpp)
add_custom_command(OUTPUT ${snippets} DEPENDS extract_snippets.py ${pages}
                   COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/extract_snippets.py ${snippets} ${pages})
add_executable(language_snippets ${snippets})
set_target_properties(language_snippets PROPERTIES CXX_STANDARD 17)
target_compile_options(language_snippets PRIVATE -O0 -Werror)
target_include_directories(language_snippets PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(language_snippets PRIVATE tilewright)
add_test(NAME language_snippets COMMAND language_snippets)

find_program(TW_GXX g++)
if(TW_GXX)
  add_test(NAME language_snippets_gxx COMMAND ${TW_GXX} -std=c++17 -Wall -Wextra -Werror -fsyntax-only ${includes} ${snippets})
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_test(NAME language_compile_errors
           COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_compile_errors.py
                   ${CMAKE_CURRENT_SOURCE_DIR}/must_not_compile.inc ${CMAKE_CXX_COMPILER} -std=c++17 -w -ferror-limit=0 ${includes})
endif()
