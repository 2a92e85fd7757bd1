# tw_pkg_config(FOLDER LIBDIR INCLUDE-FOLDERS...) writes a .pc file for each library into FOLDER.
function(tw_pkg_config folder libdir)
  string(REPLACE " " "\\ " pc_libdir "${libdir}")
  list(TRANSFORM ARGN REPLACE " " "\\\\ " OUTPUT_VARIABLE pc_cflags)
  list(TRANSFORM pc_cflags PREPEND -I)
  list(JOIN pc_cflags " " pc_cflags)
  foreach(pc_library tilewright tilewright_aot tilewright_runtime)
    string(REPLACE _ - pc_name ${pc_library})
    configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/tilewright.pc.in ${folder}/${pc_name}.pc @ONLY)
  endforeach()
endfunction()

# Those in build/ name the source and build folders; the installed ones name only their own folder.
tw_pkg_config(${PROJECT_BINARY_DIR} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${tw_header_folders})
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
tw_pkg_config(${PROJECT_BINARY_DIR}/pkgconfig "\${pcfiledir}/.." "\${pcfiledir}/${pc_to_include}")
install(DIRECTORY ${PROJECT_BINARY_DIR}/pkgconfig TYPE LIB COMPONENT development)
