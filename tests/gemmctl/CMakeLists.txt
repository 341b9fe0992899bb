gemmd_test(gemmctl_test
  SOURCES
    cache_test.cc
    output_test.cc
    session.cc
    tune_test.cc
    usage_test.cc
  LIBRARIES gemmctl_text gemmd_test_daemon)
add_dependencies(gemmctl_test gemmctl gemmd)
