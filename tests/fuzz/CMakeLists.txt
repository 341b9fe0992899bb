# Each target is a program that takes a folder of inputs. Linked with libFuzzer it mutates them, and
# in any other build it replays them as a test.

# gemmd_fuzz_target(NAME [MESSAGE TYPE] LIBRARIES ...). With a MESSAGE, the seeds are in protobuf's
# text format, and the program gets them encoded.
function(gemmd_fuzz_target name)
  cmake_parse_arguments(ARG "" "MESSAGE" "LIBRARIES" ${ARGN})
  add_executable(${name}_fuzz ${name}_fuzz.cc)
  target_link_libraries(${name}_fuzz PRIVATE ${ARG_LIBRARIES})

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/seeds/${name}")
  file(MAKE_DIRECTORY "${folder}")
  set(convert cat)
  if(ARG_MESSAGE)
    set(convert "${Protobuf_PROTOC_EXECUTABLE}" "-I${PROJECT_SOURCE_DIR}/proto"
                "--encode=gemmd.v1.${ARG_MESSAGE}" gemmd/v1/gemmd.proto)
  endif()
  file(GLOB seeds CONFIGURE_DEPENDS "seeds/${name}/*")
  foreach(seed IN LISTS seeds)
    get_filename_component(stem "${seed}" NAME_WE)
    add_custom_command(OUTPUT "${folder}/${stem}" COMMAND ${convert} < "${seed}" > "${folder}/${stem}"
                       DEPENDS "${seed}" VERBATIM)
    target_sources(${name}_fuzz PRIVATE "${folder}/${stem}")
  endforeach()

  if(GEMMD_SANITIZE MATCHES fuzzer)
    target_sources(${name}_fuzz PRIVATE entry.cc)
    target_link_options(${name}_fuzz PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(${name}_fuzz PRIVATE gemmd_replay)
    add_test(NAME FuzzSeeds.${name} COMMAND ${name}_fuzz "${folder}")
  endif()
endfunction()

add_library(gemmd_replay STATIC replay.cc)
target_link_libraries(gemmd_replay PRIVATE gemmd_types)

gemmd_fuzz_target(import LIBRARIES gemmd_tuner)
gemmd_fuzz_target(plan MESSAGE Plan LIBRARIES gemmd_cpu gemmd_proto)
gemmd_fuzz_target(readers LIBRARIES gemmd_readers)
gemmd_fuzz_target(request MESSAGE RunRequest LIBRARIES gemmd_request)
