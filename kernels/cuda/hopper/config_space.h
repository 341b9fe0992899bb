#pragma once

#include <vector>

#include "kernels/cuda/hopper/config.h"

namespace gemmd::cuda {

// The cost model has not been fitted to stream-K or clusters in groups of rows, nor to ping-pong or
// the overlapping and splitting loops.
enum class Fit { kFitted, kUnfittedSchedule, kUnfittedLoop };

struct RankedHopper {
  HopperConfig config;
  double estimate_us = 0;
  bool reads_b_early = false;
  Fit fit = Fit::kFitted;
  int sum_registers = 0;
  bool may_spill = false;
  bool shortlisted = false;
};

// The configs that can run the problem and are not plainly wasteful, best first.
std::vector<RankedHopper> rank_hopper_configs(const DeviceInfo& device, const Problem& problem);

}  // namespace gemmd::cuda
