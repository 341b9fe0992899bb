#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "gemmd/device.h"
#include "gemmd/problem.h"
#include "gemmd/result.h"

namespace gemmd {

struct DeviceStatus {
  DeviceInfo info;
  std::vector<std::string> families = {};
  std::string vendor_family = {};  // Empty if the vendor's library was not found.
  int worker_pid = 0;              // 0 while no worker runs.
  uint64_t worker_starts = 0;
  uint64_t worker_faults = 0;  // Crashes and hangs.
  uint64_t queued = 0;         // Tunings that someone waits for, the running one included.
  uint64_t background = 0;     // Tunings put off until the device is idle.
  uint64_t tunings = 0;        // Finished since the daemon started.
  std::optional<Problem> tuning_now = std::nullopt;
};

struct CacheStatus {
  std::string path = {};
  std::string trouble = {};  // Why the file cannot be read or written; empty if it can.
  uint64_t rows = 0;
  uint64_t misses = 0;  // Problems that were asked for and are not tuned.
  uint64_t size_bytes = 0;
};

struct DaemonStatus {
  std::string version = {};
  std::string address = {};
  int pid = 0;
  double uptime_s = 0;
  std::vector<DeviceStatus> devices = {};          // The first is the default.
  std::vector<std::string> missing_backends = {};  // One line each, with the reason.
  CacheStatus cache = {};
  uint64_t clients = 0;  // Attached on the side socket.
  uint64_t buffers = 0;
  uint64_t buffer_bytes = 0;
};

// Chooses the rows that meet every condition given. The default chooses all, of every device.
struct CacheFilter {
  // Fields of the problem, by their names in the CSV: {"n", "4096"}, {"a_dtype", "bf16"}.
  std::map<std::string, std::string> fields = {};
  std::string arch = {};
  std::string family = {};     // The winner's.
  bool stale = false;          // Only rows that an upgrade has made stale.
  bool other_devices = false;  // Only rows that none of the daemon's devices can use.
  double unused_for_s = 0;     // Only rows neither hit nor tuned for this long.
};

// One row of the cache.
struct CacheEntry {
  std::string arch = {};
  std::string model = {};
  int compute_units = 0;
  Result result = {};
  bool pinned = false;
  bool verified = true;  // False for an imported row until its first use.
  int64_t tuned_at_unix_s = 0;
};

// A problem that was asked for while it had no exact row.
struct CacheMiss {
  Problem problem;
  uint64_t count = 0;
};

struct ImportSummary {
  uint64_t added = 0;
  uint64_t replaced = 0;
  uint64_t kept = 0;  // The row already here was pinned or measured better.
};

struct CheckReport {
  uint64_t rows = 0;
  uint64_t verified = 0;  // Winners run against the reference and found right.
  uint64_t stale = 0;
  uint64_t other_devices = 0;
  std::vector<std::string> faults = {};  // Damage to the file, and wrong winners. Empty is good.
};

}  // namespace gemmd
