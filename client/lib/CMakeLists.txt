find_package(PkgConfig REQUIRED)
pkg_check_modules(NGHTTP2 REQUIRED IMPORTED_TARGET GLOBAL libnghttp2)

# libgemmd as the project's own programs link it.
add_library(gemmd_client STATIC
  attachment.cc
  buffer_table.cc
  channel.cc
  client.cc
  client_cache.cc
  client_served.cc
  connection.cc
  daemon_start.cc
  launch_reporter.cc
  link.cc
  local_plan.cc
  plan_store.cc
  process_state.cc)
target_include_directories(gemmd_client PUBLIC include "${PROJECT_SOURCE_DIR}/proto/include")
target_link_libraries(gemmd_client
  PUBLIC gemmd_kernels
  PRIVATE gemmd_proto PkgConfig::NGHTTP2 ${CMAKE_DL_LIBS})
file(RELATIVE_PATH bin_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_BINDIR}")
target_compile_definitions(gemmd_client PRIVATE GEMMD_BIN_FROM_LIB="${bin_from_lib}")
