if(GEMMD_HAS_CUDA)
  gemmd_test(cuda_test SOURCES code_cache_test.cc compile_test.cc families_test.cc
             LIBRARIES gemmd_cuda)
endif()
