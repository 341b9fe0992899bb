gemmd_test(gemmctl_test
  SOURCES
    output_test.cc
    session.cc
    usage_test.cc
  LIBRARIES gemmctl_output)
add_dependencies(gemmctl_test gemmctl)
