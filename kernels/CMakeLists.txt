# The vocabulary that every part shares: problems, calls, configs, plans.
add_library(gemmd_types STATIC
  config.cc
  csv.cc
  device.cc
  digest.cc
  error_limit.cc
  formats.cc
  gemm.cc
  launcher.cc
  names.cc
  overlap.cc
  problem.cc
  problem_fields.cc)
target_include_directories(gemmd_types PUBLIC "${PROJECT_SOURCE_DIR}" include)
target_link_libraries(gemmd_types PUBLIC fmt::fmt Threads::Threads)

add_library(gemmd_json STATIC json.cc)
target_link_libraries(gemmd_json PUBLIC gemmd_types nlohmann_json::nlohmann_json)

add_subdirectory(cpu)
add_subdirectory(gpu)
add_subdirectory(cuda)
add_subdirectory(hip)

add_library(gemmd_kernels STATIC devices.cc self_check.cc)
target_link_libraries(gemmd_kernels PUBLIC gemmd_types PRIVATE gemmd_cpu gemmd_cuda gemmd_hip)
