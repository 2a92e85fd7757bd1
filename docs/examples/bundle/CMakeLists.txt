cmake_minimum_required(VERSION 3.25)
project(bundled C CXX)
find_package(Tilewright REQUIRED)

tilewright_add_bundle(kernels SOURCES kernels.cpp)

add_executable(from_cpp main.cpp)
target_link_libraries(from_cpp kernels Tilewright::runtime)
add_executable(from_c main.c)
target_link_libraries(from_c kernels Tilewright::runtime)
