# To run some of the tests: lit -v build/test/lit --filter NAME
find_program(TW_LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND ${TW_LIT} --succinct --verbose --no-progress-bar ${CMAKE_CURRENT_BINARY_DIR})
