# The installed tree and its archive. Every path in the tree is relative, so that it can be moved.
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where libraries are installed")
set(CMAKE_INSTALL_DOCDIR share/doc/tilewright CACHE PATH "Where the manual is installed")
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tw PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
set_target_properties(tilewright_aot PROPERTIES EXPORT_NAME aot)
set_target_properties(tilewright_runtime PROPERTIES EXPORT_NAME runtime)
set_target_properties(tw_headers PROPERTIES EXPORT_NAME headers)
# tw aot finds the headers from its own place, or in a build through this list.
file(RELATIVE_PATH bin_to_include ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set_property(SOURCE tools/tw/aot.cpp TARGET_DIRECTORY tw PROPERTY COMPILE_DEFINITIONS TW_BIN_TO_INCLUDE="${bin_to_include}")
file(GENERATE OUTPUT header_folders.txt CONTENT "$<JOIN:${tw_header_folders},\n>\n")
# So that building `tw` is enough to install.
add_dependencies(tw tilewright_aot tilewright_runtime)

# First, so that nothing is installed if a licence text is missing.
include(${CMAKE_CURRENT_LIST_DIR}/third_party.cmake)
install(TARGETS tilewright tilewright_aot tilewright_runtime tw_headers tw EXPORT TilewrightTargets
        LIBRARY COMPONENT libraries NAMELINK_COMPONENT development
        RUNTIME COMPONENT tools
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET ggml-tilewright)
  set_target_properties(ggml-tilewright PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS ggml-tilewright LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT ggml)
endif()
list(TRANSFORM tw_header_folders APPEND / OUTPUT_VARIABLE header_contents)
install(DIRECTORY ${header_contents} TYPE INCLUDE COMPONENT development)
install(FILES LICENSE TYPE DOC COMPONENT libraries)
install(FILES README.md TYPE DOC COMPONENT docs)
install(FILES CHANGELOG.md TYPE DOC COMPONENT docs)
install(DIRECTORY docs TYPE DOC COMPONENT docs USE_SOURCE_PERMISSIONS)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Tilewright)
file(RELATIVE_PATH package_to_docs ${CMAKE_INSTALL_FULL_LIBDIR}/cmake/Tilewright ${CMAKE_INSTALL_FULL_DOCDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/TilewrightConfig.cmake.in package/TilewrightConfig.cmake @ONLY)
write_basic_package_version_file(package/TilewrightConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT TilewrightTargets NAMESPACE Tilewright:: DESTINATION ${package_folder} COMPONENT development)
install(DIRECTORY ${CMAKE_CURRENT_LIST_DIR}/package/ ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_folder}
        COMPONENT development)

# The same targets with the paths of this build, for subproject.cmake.
export(EXPORT TilewrightTargets NAMESPACE Tilewright:: FILE TilewrightTargets.cmake)

# And for the tests.
add_library(Tilewright::tilewright ALIAS tilewright)
add_executable(Tilewright::tw ALIAS tw)
include(${CMAKE_CURRENT_LIST_DIR}/package/TilewrightBundle.cmake)

set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_FILE_NAME tilewright-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
