find_package(SQLite3 REQUIRED)

add_executable(gemmd_faulty faulty_gemmd.cc)
target_link_libraries(gemmd_faulty PRIVATE gemmd_server)

gemmd_test(job_queue_test SOURCES job_queue_test.cc ../../server/job_queue.cc LIBRARIES gemmd_types)
target_include_directories(job_queue_test PRIVATE ../../proto/include)

add_library(gemmd_test_daemon STATIC test_daemon.cc)
target_link_libraries(gemmd_test_daemon PUBLIC gemmd_client gemmd_proto)

add_library(gemmd_daemon_fixture STATIC fixture.cc)
target_link_libraries(gemmd_daemon_fixture PUBLIC gemmd_test_daemon GTest::gmock)

gemmd_test(server_test
  SOURCES answers_test.cc fault_test.cc history_test.cc lifetime_test.cc sharing_test.cc
          tuning_test.cc wire_test.cc
  LIBRARIES gemmd_daemon_fixture gemmd_server SQLite::SQLite3)
add_dependencies(server_test gemmd gemmd_faulty)

gemmd_test(access_test
  SOURCES other_user.cc users_test.cc
  LIBRARIES gemmd_daemon_fixture)
add_dependencies(access_test gemmd gemmd_faulty)
