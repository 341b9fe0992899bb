# Also builds by itself, against an installed gemmd:
#   cmake -S examples -B /tmp/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build /tmp/examples
cmake_minimum_required(VERSION 3.25)
project(gemmd_examples LANGUAGES C CXX)

if(NOT TARGET gemmd::gemmd)
  find_package(gemmd 0.1 REQUIRED)
endif()

add_executable(gemmd_example_served served.cc)
target_link_libraries(gemmd_example_served PRIVATE gemmd::gemmd)

add_executable(gemmd_example_local local.c)
target_link_libraries(gemmd_example_local PRIVATE gemmd::gemmd)
