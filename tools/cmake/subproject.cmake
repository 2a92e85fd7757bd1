# Under FetchContent or add_subdirectory, Tilewright is a build of its own, whose targets are imported. So it is
# optimised and uses clang whatever the outer project uses, and flags such as -ffast-math never reach the simulator.
set(TW_CMAKE_ARGS "" CACHE STRING "Arguments for configuring Tilewright's own build, as a list")

block()
  set(build ${CMAKE_CURRENT_BINARY_DIR}/build)
  set(isolated ${CMAKE_COMMAND} -E env --unset=CC --unset=CXX --unset=CFLAGS --unset=CXXFLAGS --unset=LDFLAGS
      --unset=MAKEFLAGS --unset=MAKELEVEL ${CMAKE_COMMAND})

  find_program(TW_NINJA ninja HINTS ${CMAKE_CURRENT_SOURCE_DIR}/.deps/conda/bin
               ${CMAKE_CURRENT_SOURCE_DIR}/.deps/debian/usr/bin)
  if(NOT TW_NINJA)
    message(FATAL_ERROR "ninja was not found. To install what the build needs, run ${CMAKE_CURRENT_SOURCE_DIR}/tools/setup.sh")
  endif()
  execute_process(COMMAND ${isolated} -S ${CMAKE_CURRENT_SOURCE_DIR} -B ${build} -G Ninja --log-level=WARNING
                          -DCMAKE_MAKE_PROGRAM=${TW_NINJA} -DCMAKE_BUILD_TYPE=Release -DTW_BUILD_TESTS=OFF
                          "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}" ${TW_CMAKE_ARGS}
                  OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)

  include(${build}/TilewrightTargets.cmake)
  set(targets Tilewright::tilewright Tilewright::aot Tilewright::runtime Tilewright::tw)
  set_target_properties(${targets} Tilewright::headers PROPERTIES IMPORTED_GLOBAL ON)
  foreach(target ${targets})
    get_target_property(file ${target} IMPORTED_LOCATION_RELEASE)
    list(APPEND files ${file})
  endforeach()
  add_custom_target(tilewright_build COMMAND ${isolated} --build ${build} --target tw BYPRODUCTS ${files} USES_TERMINAL VERBATIM)
  foreach(target ${targets})
    add_dependencies(${target} tilewright_build)
  endforeach()
endblock()
set(Tilewright_NOTICES ${CMAKE_CURRENT_BINARY_DIR}/build/THIRD_PARTY_NOTICES CACHE INTERNAL "")

include(${CMAKE_CURRENT_LIST_DIR}/package/TilewrightBundle.cmake)
