#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>

namespace gemmd::test {

// What a process holds.
struct Footprint {
  int64_t resident_kib = 0;
  int64_t descriptors = 0;        // Other than the next.
  int64_t cache_descriptors = 0;  // SQLite keeps as many as were ever in use at once.
  int64_t threads = 0;
};

// All zero if the process has gone.
Footprint footprint_of(pid_t pid);

// Of each field by itself.
Footprint median_of(std::span<const Footprint> samples);

}  // namespace gemmd::test
