file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
tw_test(language_test probe.cpp ${sources} LIBRARIES tilewright)
