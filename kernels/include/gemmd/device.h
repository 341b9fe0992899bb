#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "gemmd/problem.h"

namespace gemmd {

enum class DeviceKind { kCpu, kCuda, kHip };

struct DeviceInfo {
  DeviceKind kind = DeviceKind::kCpu;
  int ordinal = 0;        // In the process that described it.
  std::string uuid = {};  // The same in every process: "GPU-..." as nvidia-smi prints it, or "cpu".

  // These three are the device's part of the cache's key.
  std::string arch = {};   // "sm_90", or the CPU's vector instruction set.
  std::string model = {};  // "NVIDIA H100 80GB HBM3".
  int compute_units = 0;   // Multiprocessors, or the threads that a CPU GEMM uses.

  uint64_t memory_bytes = 0;
  uint64_t cache_bytes = 0;          // The last level.
  uint64_t shared_memory_bytes = 0;  // The most that one block may use.

  // The hardware's nominal dense limits; 0 where they are not known.
  double memory_bytes_per_s = 0;
  double f32_flops_per_s = 0;
  double f16_flops_per_s = 0;
  double fp8_flops_per_s = 0;

  // Each library that the backend looks for, with its version or why it is missing.
  std::map<std::string, std::string> libraries = {};
};

// "cpu" or "cuda:0".
std::string to_string(const DeviceInfo& device);

// The least time that the device's limits allow, leaving out launch cost; 0 if they are not known.
double floor_us(const DeviceInfo& device, const Problem& problem);

}  // namespace gemmd
