add_library(gemmd_tuner STATIC
  checker.cc
  compile_pool.cc
  contest.cc
  race.cc
  scratch.cc
  scratch_layout.cc
  search.cc
  session.cc
  shortlist.cc
  statistics.cc
  tuner.cc)
target_link_libraries(gemmd_tuner PUBLIC gemmd_types)
