find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(STATUS "Building without the Python package, which needs the headers of Python 3.10+")
  return()
endif()

# The build tree holds an importable package, whose Python files are links to the sources.
set(package "${PROJECT_BINARY_DIR}/python/gemmd")
file(MAKE_DIRECTORY "${package}/bin")
file(GLOB entries CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/gemmd" gemmd/*.py*)
foreach(entry IN LISTS entries ITEMS py.typed jax torch)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/gemmd/${entry}" "${package}/${entry}" SYMBOLIC)
endforeach()
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/startup" "${package}/startup" SYMBOLIC)
foreach(program gemmd gemmctl)
  file(CREATE_LINK "../../../${program}" "${package}/bin/${program}" SYMBOLIC)
endforeach()

add_library(gemmd_native MODULE
  native/aten_filter.cc native/aten_launch.cc native/bridge.cc native/libtorch.cc native/module.cc
  native/operands.cc native/pack.cc native/signature.cc)
target_compile_definitions(gemmd_native PRIVATE Py_LIMITED_API=0x030A0000)
target_link_libraries(gemmd_native PRIVATE Python::Module gemmd_client gemmd_kernels gemmd_json)
target_link_options(gemmd_native PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map")
set_target_properties(gemmd_native PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY "${package}")

# A wheel's build finds the jaxlib of its requirements, and any other that of its Python or tests.
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import jaxlib; print(jaxlib.__path__[0], end='')"
                OUTPUT_VARIABLE own_jaxlib ERROR_QUIET)
file(GLOB test_jaxlib "${PROJECT_BINARY_DIR}/venv/lib/python*/site-packages/jaxlib")
find_path(GEMMD_JAXLIB_INCLUDE_DIR xla/ffi/api/ffi.h NO_CACHE NO_DEFAULT_PATH
  PATHS ${own_jaxlib} ${test_jaxlib} PATH_SUFFIXES include)
if(EXISTS "${GEMMD_JAXLIB_INCLUDE_DIR}/../version.py")
  set(version_file "${GEMMD_JAXLIB_INCLUDE_DIR}/../version.py")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${version_file}")
  file(STRINGS "${version_file}" jaxlib_version REGEX "^_version = ")
  string(REGEX MATCH "[0-9.]+" jaxlib_version "${jaxlib_version}")
  target_sources(gemmd_native PRIVATE native/xla.cc)
  target_include_directories(gemmd_native SYSTEM PRIVATE "${GEMMD_JAXLIB_INCLUDE_DIR}")
  target_compile_definitions(gemmd_native PRIVATE GEMMD_JAXLIB_VERSION="${jaxlib_version}")
else()
  message(STATUS "Building without gemmd.jax's handlers, which need the headers in jaxlib")
  target_sources(gemmd_native PRIVATE native/xla_absent.cc)
endif()

add_custom_target(gemmd_python)
add_dependencies(gemmd_python gemmd_native gemmd gemmctl)

# An installation has a copy on no Python's path, which `gemmctl run` lends to its program.
set(lent "${CMAKE_INSTALL_LIBDIR}/gemmd/python/gemmd")
install(DIRECTORY gemmd/ startup DESTINATION "${lent}" PATTERN __pycache__ EXCLUDE)
install(TARGETS gemmd_native LIBRARY DESTINATION "${lent}")
file(RELATIVE_PATH bin_from_lent
     "${CMAKE_INSTALL_FULL_LIBDIR}/gemmd/python/gemmd" "${CMAKE_INSTALL_FULL_BINDIR}")
file(CREATE_LINK "${bin_from_lent}" "${CMAKE_CURRENT_BINARY_DIR}/bin" SYMBOLIC)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/bin" DESTINATION "${lent}")

# The component `python` is the wheel's content: the package, self-contained.
set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY gemmd DESTINATION . ${in_wheel} PATTERN __pycache__ EXCLUDE)
install(DIRECTORY startup DESTINATION gemmd ${in_wheel} PATTERN __pycache__ EXCLUDE)
install(FILES startup/_gemmd_startup.py DESTINATION . ${in_wheel})
install(TARGETS gemmd_native LIBRARY DESTINATION gemmd ${in_wheel})
install(TARGETS gemmd gemmctl RUNTIME DESTINATION gemmd/bin ${in_wheel})
if(TARGET gemmd_preload)
  add_dependencies(gemmd_python gemmd_preload)
  install(TARGETS gemmd_preload LIBRARY DESTINATION gemmd/lib ${in_wheel})
  install(FILES $<TARGET_FILE:gemmd_shared> RENAME $<TARGET_SONAME_FILE_NAME:gemmd_shared>
          DESTINATION gemmd/lib ${in_wheel})
endif()
install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND \"${Python_EXECUTABLE}\"
  \"${CMAKE_CURRENT_SOURCE_DIR}/bundle.py\" \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/gemmd\")"
  ${in_wheel})
