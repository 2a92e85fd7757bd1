file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
tw_test(language_test probe.cpp ${sources} LIBRARIES tilewright)
