cmake_minimum_required(VERSION 3.25)
project(gemmd VERSION 0.1.0 LANGUAGES C CXX)

option(GEMMD_TESTS "Build the tests, benchmarks and examples" ON)
option(GEMMD_CUDA "Build the CUDA backend if the toolkit's headers are found" ON)
set(GEMMD_SANITIZE "" CACHE STRING "Clang's sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
add_compile_options(-Wall -Wextra)
if(GEMMD_SANITIZE)
  add_compile_options(-O1 -gline-tables-only -fno-omit-frame-pointer
                      -fsanitize=${GEMMD_SANITIZE} -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${GEMMD_SANITIZE})
endif()

include(GNUInstallDirs)
include(cmake/Embed.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)

add_subdirectory(kernels)
add_subdirectory(proto)
add_subdirectory(tuner)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(deploy)

if(GEMMD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()

# No time is spent in these, and optimising them once instrumented takes minutes.
foreach(target gemmd_server gemmd_client gemmctl gemmctl_text gemmd_faulty gemmd_test_daemon
               gemmd_daemon_fixture hip_test)
  if(GEMMD_SANITIZE AND TARGET ${target})
    target_compile_options(${target} PRIVATE -O0)
  endif()
endforeach()
