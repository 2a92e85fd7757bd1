# Defines Tilewright::tilewright, Tilewright::runtime and Tilewright::tw.
include("${CMAKE_CURRENT_LIST_DIR}/TilewrightTargets.cmake")
