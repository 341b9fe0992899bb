add_executable(cpu_bench cpu_bench.cc)
target_link_libraries(cpu_bench PRIVATE gemmd_kernels)
add_executable(log_bench log_bench.cc)
target_link_libraries(log_bench PRIVATE gemmd_readers)

add_executable(cache_bench cache_bench.cc)
target_link_libraries(cache_bench PRIVATE gemmd_tuner gemmd_kernels)

add_executable(search_bench search_bench.cc)
target_link_libraries(search_bench PRIVATE gemmd_tuner gemmd_kernels)
add_executable(serving_bench serving_bench.cc)
target_link_libraries(serving_bench PRIVATE gemmd_test_daemon gemmd_tuner)
add_dependencies(serving_bench gemmd)
