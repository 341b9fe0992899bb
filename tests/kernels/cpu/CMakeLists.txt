find_package(hwy CONFIG REQUIRED)

gemmd_test(cpu_test
  SOURCES backend_test.cc instruction_set_test.cc threads_test.cc
  LIBRARIES gemmd_conformance hwy::hwy)
