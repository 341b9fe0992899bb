gemmd_test(readers_test
  SOURCES
    checkpoint_test.cc
    limits_test.cc
    log_test.cc
    model_test.cc
    reading.cc
    shared_inputs_test.cc
    table_test.cc
  LIBRARIES gemmd_readers)
target_compile_definitions(readers_test PRIVATE
  SHARED_INPUTS="${PROJECT_SOURCE_DIR}/../shared/inputs")
