#pragma once

#include <string>

#include "gemmd/device.h"

namespace gemmd::cuda {

// A GPU that need not be present. With "sm_90" it is an H100 SXM.
inline DeviceInfo absent_gpu(const std::string& arch) {
  const bool has_much_shared_memory = arch == "sm_90" || arch == "sm_100";
  return {.kind = DeviceKind::kCuda,
          .arch = arch,
          .model = "a GPU of " + arch,
          .compute_units = 132,
          .cache_bytes = 50 << 20,
          .shared_memory_bytes = has_much_shared_memory ? 232448U : 101376U,
          .memory_bytes_per_s = 3.35e12,
          .f32_flops_per_s = 1.78e14,
          .f16_flops_per_s = 1.07e15,
          .fp8_flops_per_s = 2.14e15};
}

}  // namespace gemmd::cuda
