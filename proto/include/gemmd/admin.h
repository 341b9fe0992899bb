#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gemmd/cache_rows.h"
#include "gemmd/device.h"
#include "gemmd/problem.h"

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

struct CheckReport {
  uint64_t rows = 0;
  uint64_t verified = 0;  // Winners run against the reference and found right.
  uint64_t stale = 0;
  uint64_t other_devices = 0;
  std::vector<std::string> faults = {};  // Damage to the file, and wrong winners. Empty is good.
};

}  // namespace gemmd
