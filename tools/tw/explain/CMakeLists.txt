# `tw` carries the page's parts, and the library's sources to show on it, so that it needs no file beside it.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/*.cpp ${PROJECT_SOURCE_DIR}/kernels/*.h
     ${PROJECT_SOURCE_DIR}/frontend/include/*.h)
file(GLOB page_parts CONFIGURE_DEPENDS page/*)
set(rows "")
foreach(path ${page_parts} ${library_sources})
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${path})
  string(APPEND rows "TW_EMBED(\"${name}\", \"${path}\")\n")
endforeach()
file(CONFIGURE OUTPUT embedded_files.inc CONTENT "${rows}" @ONLY)

add_library(tw_explain_page OBJECT embedded.cpp page.cpp)
target_compile_options(tw_explain_page PRIVATE -O0)
target_link_libraries(tw_explain_page PRIVATE tw_internal)
set_source_files_properties(embedded.cpp PROPERTIES OBJECT_DEPENDS "${page_parts};${library_sources}")

target_sources(tw PRIVATE explain.cpp)
target_link_libraries(tw PRIVATE tw_explain_page)
