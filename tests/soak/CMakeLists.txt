gemmd_test(soak_test
  SOURCES busy_client.cc exact_gemms.cc footprint.cc kill_test.cc load_test.cc
  LIBRARIES gemmd_daemon_fixture ${CMAKE_DL_LIBS})
add_dependencies(soak_test gemmd gemmd_faulty)
