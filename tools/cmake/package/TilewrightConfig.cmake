# Defines Tilewright::tilewright, Tilewright::runtime, Tilewright::tw and tilewright_add_bundle().
include("${CMAKE_CURRENT_LIST_DIR}/TilewrightTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/TilewrightBundle.cmake")
