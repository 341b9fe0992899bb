gemmd_test(tuner_test
  SOURCES
    budget_test.cc
    export_test.cc
    failing_file_test.cc
    look_up_test.cc
    race_test.cc
    real_device_test.cc
    rows_test.cc
    scripted_backend.cc
    support.cc
    verification_test.cc
  LIBRARIES gemmd_tuner gemmd_kernels)
gemmd_embed(tuner_test format_1_files format_1/export.jsonl format_1/cache.sql)
