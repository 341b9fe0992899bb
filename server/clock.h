#pragma once

#include <algorithm>
#include <chrono>

namespace gemmd::server {

// The same in every process of the machine.
using Clock = std::chrono::steady_clock;

inline Clock::duration from_seconds(double seconds) {
  constexpr double kForeverS = 1e9;  // Still far from overflowing.
  return std::chrono::duration_cast<Clock::duration>(
      std::chrono::duration<double>(std::min(seconds, kForeverS)));
}

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace gemmd::server
