add_library(gemmd_cuda STATIC absent.cc)
target_link_libraries(gemmd_cuda PUBLIC gemmd_types)
