file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tw_test(autodiff_test ${sources} LIBRARIES tilewright)
