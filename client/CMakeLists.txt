add_subdirectory(lib)
add_subdirectory(readers)
add_subdirectory(gemmctl)
add_subdirectory(python)
