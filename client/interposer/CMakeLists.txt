if(NOT GEMMD_HAS_CUDA)
  return()
endif()

# The part of libgemmd.so that reads cuBLAS's calls and runs them.
add_library(gemmd_cublas_route OBJECT
  route/contexts.cc
  route/device.cc
  route/handle_call.cc
  route/lt_call.cc
  route/lt_epilogue.cc
  route/lt_refusals.cc
  route/reading.cc
  route/reasons.cc
  route/route.cc
  route/workspace.cc)
target_link_libraries(gemmd_cublas_route PRIVATE gemmd_client gemmd_cuda)
target_sources(gemmd_shared PRIVATE $<TARGET_OBJECTS:gemmd_cublas_route>)

# Every child of a program inherits this one, so it links libc alone.
add_library(gemmd_preload MODULE
  preload/counts.cc
  preload/dlsym.cc
  preload/exports.cc
  preload/libgemmd.cc
  preload/loader.cc
  preload/offers.cc)
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/preload/exports.map")
target_include_directories(gemmd_preload PRIVATE "${PROJECT_SOURCE_DIR}")
target_include_directories(gemmd_preload SYSTEM PRIVATE "${GEMMD_CUDA_INCLUDE_DIR}")
target_compile_definitions(gemmd_preload PRIVATE
  GEMMD_SONAME="$<TARGET_SONAME_FILE_NAME:gemmd_shared>")
if(NOT SKBUILD)
  file(REAL_PATH "${Protobuf_LIBRARY_RELEASE}" protobuf_file)
  string(REGEX MATCH "libprotobuf\\.so\\.[0-9]+" protobuf_soname "${protobuf_file}")
  target_compile_definitions(gemmd_preload PRIVATE GEMMD_SYSTEM_PROTOBUF="${protobuf_soname}")
endif()
# Its dlsym() needs the optimiser's tail call, in every kind of build.
target_compile_options(gemmd_preload PRIVATE
  -O2 -fno-exceptions -fno-sanitize=all -fvisibility=hidden -U_GLIBCXX_ASSERTIONS)
target_link_options(gemmd_preload PRIVATE
  -nodefaultlibs -fno-sanitize=all "LINKER:--version-script=${exports}" LINKER:--no-undefined)
target_link_libraries(gemmd_preload PRIVATE c gcc)
set_target_properties(gemmd_preload PROPERTIES LINK_DEPENDS "${exports}")
add_dependencies(gemmd_preload gemmd_shared)
install(TARGETS gemmd_preload LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
