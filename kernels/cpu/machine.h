#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "gemmd/device.h"

namespace gemmd::cpu {

inline constexpr int kMaxThreads = 256;

// The processors that the process's affinity mask and its cgroups' quotas allow, as they now stand.
int usable_cpus();

// The least quota of a cgroup (version 1 or 2) and its ancestors below `mount`, rounded up.
std::optional<int> cgroup_cpu_quota(const std::filesystem::path& mount,
                                    const std::filesystem::path& group);

// All but the libraries. It is read once, so that the cache's key holds still.
const DeviceInfo& this_machine();

// What could be allocated without swapping or passing a cgroup's limit.
uint64_t available_memory_bytes();

// Whether other threads kept every processor busy throughout the next few milliseconds.
bool others_fill_the_machine();

}  // namespace gemmd::cpu
