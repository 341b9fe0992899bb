#include "kernels/cpu/machine.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>

#include "kernels/cpu/vector_kernels.h"

namespace gemmd::cpu {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCgroupMount = "/sys/fs/cgroup";

// The word at `index` of a small file as a number; 0 if it is missing or is none, such as "max".
double number_in(const fs::path& file, int index = 0) {
  std::ifstream stream(file);
  std::string word;
  for (int i = 0; i <= index; ++i) {
    stream >> word;
  }
  return stream ? std::strtod(word.c_str(), nullptr) : 0;
}

// The value on the first line of the form "key : value".
std::string proc_field(const fs::path& file, std::string_view key) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    const size_t colon = line.find_first_not_of(" \t", key.size());
    if (line.starts_with(key) && colon != std::string::npos && line[colon] == ':') {
      return line.substr(std::min(line.find_first_not_of(" \t", colon + 1), line.size()));
    }
  }
  return "";
}

double proc_number(const fs::path& file, std::string_view key) {
  return std::strtod(proc_field(file, key).c_str(), nullptr);
}

// This process's group under a version 1 controller, or with "" under version 2.
fs::path own_cgroup(const std::string& controller) {
  std::ifstream stream("/proc/self/cgroup");
  for (std::string line; std::getline(stream, line);) {
    const size_t first = line.find(':') + 1;
    const size_t second = line.find(':', first);
    const std::string controllers = fmt::format(",{},", line.substr(first, second - first));
    if (controllers.find(fmt::format(",{},", controller)) != std::string::npos) {
      return line.substr(second + 1);
    }
  }
  return "/";
}

// The least positive limit(folder) of a group and its ancestors.
template <class Limit>
std::optional<double> least_limit(const fs::path& mount, const fs::path& group, Limit limit) {
  std::optional<double> least;
  for (fs::path path = group.relative_path();; path = path.parent_path()) {
    if (const double value = limit(mount / path); value > 0) {
      least = std::min(value, least.value_or(value));
    }
    if (path.empty()) {
      return least;
    }
  }
}

// The main thread's mask, since any other may have been pinned.
int cpus_in_affinity_mask() {
  std::array<cpu_set_t, 8> mask{};
  if (sched_getaffinity(getpid(), sizeof(mask), mask.data()) != 0) {
    return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  }
  return CPU_COUNT_S(sizeof(mask), mask.data());
}

// Two fused multiply-adds of a whole vector in each cycle of each core. Narrower types are widened,
// so they have the same limit.
double nominal_flops_per_s(int threads) {
  double hertz = 1e3 * number_in("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq");
  if (hertz == 0) {
    hertz = 1e6 * proc_number("/proc/cpuinfo", "cpu MHz");
  }
  const double threads_per_core =
      std::max(1.0, proc_number("/proc/cpuinfo", "siblings") /
                        std::max(1.0, proc_number("/proc/cpuinfo", "cpu cores")));
  const double cores = std::min<double>(threads, sysconf(_SC_NPROCESSORS_ONLN) / threads_per_core);
  const int64_t lanes = vector_kernels().lanes;
  return lanes < 8 ? 0 : cores * hertz * 4 * lanes;
}

DeviceInfo describe_machine() {
  DeviceInfo device{.kind = DeviceKind::kCpu, .uuid = "cpu"};
  device.arch = vector_kernels().arch;
  device.model = proc_field("/proc/cpuinfo", "model name");
  if (device.model.empty()) {
    device.model = fmt::format("CPU part {}", proc_field("/proc/cpuinfo", "CPU part"));
  }
  device.compute_units = usable_cpus();
  device.memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  device.cache_bytes =
      std::max({sysconf(_SC_LEVEL3_CACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE), 0L});
  device.f32_flops_per_s = nominal_flops_per_s(device.compute_units);
  device.f16_flops_per_s = device.fp8_flops_per_s = device.f32_flops_per_s;
  return device;
}

}  // namespace

std::optional<int> cgroup_cpu_quota(const fs::path& mount, const fs::path& group) {
  const auto quota = least_limit(mount, group, [](const fs::path& folder) {
    const double time_us = number_in(folder / "cpu.max") + number_in(folder / "cpu.cfs_quota_us");
    const double period_us =
        number_in(folder / "cpu.max", 1) + number_in(folder / "cpu.cfs_period_us");
    return period_us > 0 ? time_us / period_us : 0;
  });
  return quota ? std::optional(static_cast<int>(std::ceil(*quota))) : std::nullopt;
}

int usable_cpus() {
  const fs::path mount = kCgroupMount;
  return std::min({std::max(cpus_in_affinity_mask(), 1),
                   cgroup_cpu_quota(mount, own_cgroup("")).value_or(kMaxThreads),
                   cgroup_cpu_quota(mount / "cpu", own_cgroup("cpu")).value_or(kMaxThreads),
                   kMaxThreads});
}

const DeviceInfo& this_machine() {
  static const DeviceInfo device = describe_machine();
  return device;
}

uint64_t available_memory_bytes() {
  // A group's own count of its use includes file pages that it can drop, so ours stands in for it.
  const double resident = 1024 * proc_number("/proc/self/status", "VmRSS");
  const auto room = [&](const fs::path& folder) {
    const double limit =
        number_in(folder / "memory.max") + number_in(folder / "memory.limit_in_bytes");
    return limit > 0 ? std::max(limit - resident, 1.0) : 0;
  };
  const fs::path mount = kCgroupMount;
  const double available = 1024 * proc_number("/proc/meminfo", "MemAvailable");
  return static_cast<uint64_t>(
      std::min({available, least_limit(mount, own_cgroup(""), room).value_or(available),
                least_limit(mount / "memory", own_cgroup("memory"), room).value_or(available)}));
}

bool others_fill_the_machine() {
  constexpr int kSamples = 4;
  constexpr int kRunnableWord = 3;  // "runnable/all", of which the reader is one.
  for (int sample = 0; sample < kSamples; ++sample) {
    if (number_in("/proc/loadavg", kRunnableWord) - 1 < sysconf(_SC_NPROCESSORS_ONLN)) {
      return false;
    }
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
  return true;
}

}  // namespace gemmd::cpu
