#include "kernels/cuda/hopper/cost_model.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/core/grouping.h"
#include "kernels/core/quantized.h"
#include "kernels/core/rounding.h"
#include "kernels/core/siblings.h"

namespace gemmd::cuda {
namespace {

// The constants are a least-squares fit to 6,400 timings on an H100 SXM. They serve to rank
// configs, and only roughly stand for what their names say.
constexpr double kCyclesPerUs = 3200;
constexpr double kPowerSag = 0.93;  // How much slower the tensor cores are when all are busy.
constexpr double kStageCycles = 25;
constexpr double kLoadLatencyCycles = 3200;
constexpr double kIntakeBytesPerCycle = 37.6;  // Of one multiprocessor.
constexpr double kSharedLoadCost = 0.075;      // Of the bytes that another block fetches for it.
constexpr double kL2BytesPerUs = 18.9e6;
constexpr double kMemoryBytesPerUs = 3.42e6;
constexpr double kLaunchUs = 2.57;
constexpr double kOverlapUs = 0.54;  // Saved where the next kernel's blocks fit beside these.
constexpr double kMulticastUs = 0.42;

// Limits overlap, but not perfectly.
double soft_max(double a, double b, double c) {
  const auto fourth = [](double x) { return x * x * x * x; };
  return std::sqrt(std::sqrt(fourth(a) + fourth(b) + fourth(c)));
}

// A cluster lies within one group of multiprocessors, and the groups differ in size. These are the
// multiprocessors, of 132, that clusters of each size were seen to fill.
int usable_multiprocessors(const DeviceInfo& device, int cluster_blocks) {
  constexpr std::array kFilled = {132, 132, 117, 120, 110, 102, 105, 120};
  return std::max(1, device.compute_units * kFilled.at(cluster_blocks - 1) / kFilled.front());
}

// Groups differ in size, so a tile that just holds the mean is too small for half of them.
double expected_clusters(const HopperConfig& config, const Problem& problem) {
  Problem even = evenly_spread(without_siblings(problem));
  if (!has_row_groups(problem)) {
    return cluster_count(config, even);
  }
  constexpr std::array kShares = {0.55, 0.8, 1.0, 1.2, 1.45};
  const double mean = even.m;
  double clusters = 0;
  for (const double share : kShares) {
    even.m = std::llround(std::ceil(share * mean));
    clusters += cluster_count(config, even);
  }
  return clusters / kShares.size();
}

class Estimate {
 public:
  Estimate(const DeviceInfo& device, const Lowering& lowering, const HopperConfig& config)
      : problem_(evenly_spread(lowering.problem)),
        has_row_groups_(has_row_groups(lowering.problem)),
        planes_(lowering.planes),
        config_(config),
        shape_(shape_of(device, lowering, config)),
        blocks_(expected_clusters(config, lowering.problem) * config.cluster_blocks()),
        usable_(usable_multiprocessors(device, config.cluster_blocks())),
        rounds_(std::ceil(blocks_ / usable_)),
        together_(std::min<double>(rounds_, shape_.resident_blocks)),
        busy_(blocks_ / rounds_ / device.compute_units),
        k_blocks_(ceil_div(ceil_div(problem_.k, config.tile_k), config.split_k)) {
    if (config.stream_k) {
      helpers_ = std::ceil(usable_ / blocks_);
      k_blocks_ *= blocks_ / (usable_ * rounds_);
      blocks_ = usable_ * rounds_;
      busy_ = usable_ / device.compute_units;
    }
  }

  double total_us() const {
    const double main_loop_us = rounds_ * k_blocks_ * stage_cycles() / kCyclesPerUs;
    const double products_us = soft_max(main_loop_us, l2_us(), memory_us());
    const double epilogues_us = rounds_ / together_ * finish_us();
    if (config_.ping_pong) {  // This is reckoned, and not fitted.
      return start_us() + std::max(products_us + finish_us(), (products_us + epilogues_us) / 2);
    }
    return start_us() + products_us + epilogues_us + handover_us();
  }

 private:
  double start_us() const {
    const bool overlaps = 2 * blocks_ <= usable_ * shape_.resident_blocks;
    const bool multicasts = config_.cluster_m * config_.cluster_n > 1;
    return kLaunchUs + 6.8e-6 * shape_.stage_bytes() + (multicasts ? kMulticastUs : 0) -
           (overlaps ? kOverlapUs : 0);
  }

  // How much of a mean tile is multiplied. A group's last tile may take a narrower width, or leave
  // a consumer idle.
  double used_share() const {
    const int unit =
        config_.swap ? shape_.width_step : config_.tile_m / config_.consumers_of_tile();
    if (!has_row_groups_ || unit == config_.tile_m) {
      return 1;
    }
    const double tiles_m =
        blocks_ / config_.split_k / problem_.batch / ceil_div(problem_.n, config_.tile_n);
    return std::min((problem_.m + unit * config_.cluster_m / 2.0) / tiles_m / config_.tile_m, 1.0);
  }

  // An instruction takes the longer of its arithmetic and its reads of shared memory. A lone
  // warpgroup has no other to fill the gaps when it promotes or widens.
  double tensor_cycles() const {
    const double width = shape_.rhs_lines * (config_.swap ? used_share() : 1);
    const int instructions = shape_.lhs_lines / 64 * config_.tile_k * size_bytes(shape_.rhs_type) /
                             32 * planes_ * (planes_ + 1) / 2;
    const bool lone = config_.consumers * together_ == 1;
    double cycles =
        instructions * (std::max(width / 2, 16 + width / 4) + (problem_.has_bias_grad() ? 20 : 0));
    if (shape_.promoted_stages > 0) {
      cycles *= config_.overlap ? 1.15 : lone ? 1.32 : 1.18;  // The first is not fitted.
    }
    cycles *= (config_.swap ? 1 : used_share()) * (1 + kPowerSag * busy_);
    const double weights = config_.widen ? shape_.lhs_lines * config_.tile_k : 0;
    if (is_packed(problem_)) {  // Unpacking goes on beside the products.
      const double each = 0.025 + 0.035 / (config_.consumers * together_);
      return std::hypot(cycles, weights * each) + 200 / together_;
    }
    return cycles + weights * (lone ? 0.089 : 0.061);
  }

  double stage_cycles() const {
    const double intake_bytes = std::lerp(fetched_bytes(), shape_.stage_bytes(), kSharedLoadCost);
    return kStageCycles + soft_max(tensor_cycles(), intake_bytes / kIntakeBytesPerCycle,
                                   kLoadLatencyCycles / ((config_.stages - 1) * together_));
  }

  // A block's own share of a stage.
  int fetched_bytes() const {
    return shape_.lhs_stage_bytes / config_.cluster_rhs() +
           shape_.rhs_stage_bytes / config_.cluster_lhs();
  }

  double l2_us() const { return blocks_ * k_blocks_ * fetched_bytes() / kL2BytesPerUs; }

  // B comes more slowly in short runs, when several clusters ask for it, and in a thin last round.
  double memory_us() const {
    const double bytes = weight_element_bytes(problem_);
    const double runs = 1 + 12.0 / (config_.tile_k * bytes * (is_packed(problem_) ? 16 : 1));
    const double rereads = problem_.m > int64_t{config_.tile_m} * config_.cluster_m ? 1.23 : 1;
    const double tail = rounds_ > 1 ? 1 + 0.16 * (1 - blocks_ / usable_ / rounds_) : 1;
    return static_cast<double>(problem_.n * problem_.k * problem_.batch) * products_of(problem_) *
           planes_in(problem_.b_dtype, planes_) * bytes * runs * rereads * tail / kMemoryBytesPerUs;
  }

  double finish_us() const {
    const int bytes = size_bytes(problem_.out_dtype);
    const double narrow = config_.swap || shape_.chunk_width * bytes < 128 ? 1.55 : 1;
    const double unaligned = problem_.out_alignment < kMaxAlignmentBytes ? 4 : 1;
    const double store_cycles = 1380 + 0.098 * config_.tile_m * config_.tile_n * bytes * narrow *
                                           unaligned / config_.consumers_of_tile();
    const double reduction_us = config_.split_k > 1 ? 0.17 + 35e-6 * shape_.reduction_bytes : 0;
    return store_cycles / kCyclesPerUs + reduction_us;
  }

  // Under stream-K a block writes its sums once, and reads those of its helpers in turn. Unlike the
  // rest, this is reckoned and not fitted.
  double handover_us() const {
    const double cycles =
        kLoadLatencyCycles + 4.0 * shape_.lhs_lines * shape_.rhs_lines / kIntakeBytesPerCycle / 2;
    return config_.stream_k ? (1 + helpers_) * cycles / kCyclesPerUs : 0;
  }

  Problem problem_;
  bool has_row_groups_;
  int planes_;
  const HopperConfig& config_;
  HopperShape shape_;
  double blocks_;
  double usable_;
  double rounds_;    // How many blocks the busiest multiprocessor runs,
  double together_;  // and how many of them at once.
  double busy_;
  double k_blocks_;
  double helpers_ = 0;
};

}  // namespace

double hopper_estimate_us(const DeviceInfo& device, const Lowering& lowering,
                          const HopperConfig& config) {
  return lowering.estimate_us + Estimate(device, lowering, config).total_us();
}

}  // namespace gemmd::cuda
