# build/tilewright.pc names the source and build folders; the one for a pack names only its own folder.
block()
  string(REPLACE " " "\\ " pc_libdir "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
  get_target_property(folders tw_headers INTERFACE_INCLUDE_DIRECTORIES)
  list(TRANSFORM folders REPLACE " " "\\\\ ")
  list(TRANSFORM folders PREPEND -I)
  list(JOIN folders " " pc_cflags)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/tilewright.pc.in ${PROJECT_BINARY_DIR}/tilewright.pc @ONLY)

  set(pc_libdir "\${pcfiledir}/lib")
  set(pc_cflags "-I\${pcfiledir}/include")
  configure_file(${CMAKE_CURRENT_LIST_DIR}/tilewright.pc.in ${PROJECT_BINARY_DIR}/relocatable/tilewright.pc @ONLY)
endblock()
