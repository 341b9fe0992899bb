#pragma once

#include "kernels/cuda/cublaslt_call.h"
#include "kernels/plan.h"

namespace gemmd::cuda {

struct LtConfig : LtAlgorithm {
  int repack = 0;  // Whether our repacks come first.
};

// With no settings, a config is the library's default.
LtConfig read_lt(const Config& config);
Config to_config(const LtConfig& config);

Step lt_step(const LtConfig& config, size_t workspace_bytes);

// Whether A, B and the output are all aligned to 16 bytes.
bool is_aligned(const Problem& problem);

}  // namespace gemmd::cuda
