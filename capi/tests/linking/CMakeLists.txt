cmake_minimum_required(VERSION 3.13)
project(linking CXX)
add_link_options(LINKER:--as-needed)

find_package(coreheap 0.2 CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(COREHEAP REQUIRED IMPORTED_TARGET coreheap)

function(program name)
  add_executable(${name} silent.cpp)
  target_link_libraries(${name} ${ARGN})
endfunction()

program(cmake-shared coreheap::malloc)
program(cmake-archive coreheap::malloc_static)
program(cmake-static coreheap::malloc_static -static)
program(cmake-module PkgConfig::COREHEAP)
program(cmake-flags ${COREHEAP_LDFLAGS})
