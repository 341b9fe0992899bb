#include "kernels/cuda/hopper_model.h"

#include <algorithm>
#include <cmath>

#include "kernels/rounding.h"

namespace gemmd::cuda {
namespace {

double soft_max(double a, double b, double c) {
  const auto power = [](double x) { return x * x * x * x; };
  return std::sqrt(std::sqrt(power(a) + power(b) + power(c)));
}

}  // namespace

double hopper_estimate_us(const DeviceInfo& device, const Lowering& lowering,
                          const HopperConfig& config) {
  const Problem& p = lowering.problem;
  const HopperShape shape = shape_of(device, lowering, config);
  const int c = config.cluster_blocks();
  const int64_t blocks = ceil_div(p.m, config.tile_m * config.cluster_m) *
                         ceil_div(p.n, config.tile_n * config.cluster_n) * p.batch * c;
  const int usable = c <= 2 ? device.compute_units
                            : (c == 3   ? 117
                               : c == 5 ? 110
                               : c == 6 ? 102
                                        : 120);
  const double load = ceil_div(blocks, usable);
  const double kb = ceil_div(ceil_div(p.k, config.tile_k), config.split_k);
  const double q = config.tile_q();
  const int together = std::min<double>(load, shape.resident_blocks);
  const int products = lowering.planes * (lowering.planes + 1) / 2;
  double tensor = config.tile_p() / 64.0 * config.tile_k * size_bytes(shape.q_type) / 32 *
                  products * std::max(q / 2, 16 + q / 4);
  if (config.widen)
    tensor += config.tile_p() * config.tile_k / 40.0;
  if (shape.promoted_stages || config.widen)
    tensor *= config.consumers * together == 1 ? 1.6 : 1.1;
  const double ingest = shape.stage_bytes() / 64.0;
  const double latency = 1200.0 / (config.stages * together);
  const double area = config.tile_m * config.tile_n;
  const double epilogue = config.split_k == 1
                              ? 300 + area / 32
                              : 600 + area / 12 + (config.split_k > 1 ? 500 + area / 12 : 0);
  const double sm_us =
      load * (kb * (20 + soft_max(tensor, ingest, latency)) + epilogue / together) / 1700;
  const double l2_us =
      blocks * kb *
      (shape.p_stage_bytes / config.cluster_q() + shape.q_stage_bytes / config.cluster_p()) / 14e6;
  const double dram_us =
      static_cast<double>(p.n) * p.k * p.batch * lowering.planes * size_bytes(p.b_dtype) / 3.1e6;
  return lowering.estimate_us + 1.5 +
         (c > 2   ? 0.3
          : c > 1 ? 0.1
                  : 0) +
         soft_max(sm_us, l2_us, dram_us);
}

}  // namespace gemmd::cuda
