add_executable(cpu_bench cpu_bench.cc)
target_link_libraries(cpu_bench PRIVATE gemmd_kernels)
