add_library(gemmd_client INTERFACE)
target_include_directories(gemmd_client INTERFACE include "${PROJECT_SOURCE_DIR}/proto/include")
target_link_libraries(gemmd_client INTERFACE gemmd_kernels)
