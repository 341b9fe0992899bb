#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "gemmd/problem.h"
#include "server/scheduling/watch.h"

namespace gemmd::server {

class Device;

// gemmd's kernels have never run on AMD's hardware, nor some on any of NVIDIA's but Hopper. There
// a config that no tuning has verified for a problem is verified before it first serves it.
// Thread-safe.
class FirstUse {
 public:
  explicit FirstUse(Device& device) : device_(device) {}

  // Why the config must not serve the problem, or nothing if it may. One pass holds for the token
  // counts up to the same power of two, until the daemon stops.
  std::optional<std::string> failure(const Problem& problem, const std::string& config,
                                     const Watch& watch);

 private:
  Device& device_;
  std::mutex mutex_;
  std::set<std::pair<Problem, std::string>> passed_;
};

}  // namespace gemmd::server
