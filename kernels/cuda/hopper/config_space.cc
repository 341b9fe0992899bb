#include "kernels/cuda/hopper/config_space.h"

#include <algorithm>
#include <array>
#include <map>

#include "kernels/core/formats.h"
#include "kernels/core/grouping.h"
#include "kernels/core/quantized.h"
#include "kernels/core/rounding.h"
#include "kernels/core/siblings.h"
#include "kernels/cuda/hopper/cost_model.h"
#include "kernels/cuda/hopper/hopper_arguments.h"
#include "kernels/cuda/runtime/unpacking.h"

namespace gemmd::cuda {
namespace {

struct Rows {
  int tile_lhs;
  int consumers;
  int ping_pong = 0;
};

constexpr std::array<Rows, 6> kRows = {
    {{64, 1}, {128, 1}, {128, 2}, {256, 2}, {64, 2, 1}, {128, 2, 1}}};
constexpr std::array kWidths = {8,   16,  32,  48,  64,  80,  96,  112,
                                128, 144, 160, 176, 192, 208, 224, 256};
constexpr std::array<std::pair<int, int>, 10> kClusters = {
    {{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}, {4, 2}, {2, 4}, {8, 1}, {1, 8}}};

constexpr int kPrefetchBytes = 16 << 10;
constexpr int kExpertPrefetchBytes = 64 << 10;  // These have the routing step to cover too.
constexpr int kWarmStages = 8;

// What is estimated to take this many times as long as the best is never the best.
constexpr double kHopeless = 2.5;

// In a longer launch it matters little how the kernel starts, and timing costs more.
constexpr double kShortLaunchUs = 150;

class Space {
 public:
  Space(const DeviceInfo& device, const Lowering& lowering, std::vector<RankedHopper>& ranked)
      : device_(device),
        lowering_(lowering),
        problem_(evenly_spread(lowering.problem)),
        ranked_(ranked) {}

  void add_tiles(HopperConfig config) {
    // Many groups have more rows than the mean.
    const int64_t m = has_row_groups(lowering_.problem) ? 2 * problem_.m : problem_.m;
    const int64_t side_lhs = config.swap ? problem_.n : m;
    const int64_t side_rhs = config.swap ? m : problem_.n;
    for (const Rows rows : kRows) {
      config.consumers = rows.consumers;
      config.ping_pong = rows.ping_pong;
      for (const int width : kWidths) {
        config.tile_m = config.swap ? width : rows.tile_lhs;
        config.tile_n = config.swap ? rows.tile_lhs : width;
        // Narrow tiles read the other operand too often, unless they cover the whole side.
        const bool worthwhile = width >= 32 || width >= side_rhs || side_lhs <= 64;
        if (worthwhile && (rows.tile_lhs == 64 || rows.tile_lhs < 2 * side_lhs)) {
          add_depths(config);
        }
        if (width >= side_rhs) {
          break;
        }
      }
    }
  }

 private:
  void add_depths(HopperConfig config) {
    const int span =
        problem_.scale == Scale::kBlock ? 128 : std::max(64, 128 / size_bytes(problem_.a_dtype));
    for (const int tile_k : {span, 2 * span, 4 * span}) {
      config.tile_k = tile_k;
      // Deeper stages only save synchronisation, which matters to small tiles alone.
      if (tile_k == span ||
          ((config.tile_lhs() + config.tile_rhs()) * tile_k <= (config.widen ? 768 : 512) * span &&
           problem_.k >= 2 * tile_k)) {
        add_splits(config);
      }
    }
    if (problem_.scale == Scale::kBlock && !config.overlap) {
      config.overlap = 1;
      add_depths(config);
    }
  }

  void add_splits(HopperConfig config) {
    const int64_t tiles = tiles_m(config) * tiles_n(config) * problem_.batch;
    // Ping-pong hides an epilogue only behind a block's next tile, and a few rows have a short one.
    if (config.ping_pong) {
      if (tiles > device_.compute_units && config.tile_rhs() >= 32 && problem_.m > 16) {
        add_clusters(config);
      }
      return;
    }
    for (const int split_k : {1, 2, 3, 4, 5, 6, 8}) {
      config.split_k = split_k;
      // K is split only to fill the chip.
      if (split_k == 1 || (tiles * split_k <= int64_t{2} * device_.compute_units &&
                           problem_.k >= int64_t{2} * split_k * config.tile_k)) {
        add_clusters(config);
      }
    }
    // Stream-K pays only where the last of a few rounds leaves many multiprocessors idle.
    const int64_t rounds = ceil_div(tiles, device_.compute_units);
    if (rounds <= 4 && 8 * tiles <= 7 * rounds * device_.compute_units &&
        tiles * problem_.k >= int64_t{8} * device_.compute_units * config.tile_k) {
      config.split_k = 1;
      config.stream_k = 1;
      add_clusters(config);
    }
  }

  void add_clusters(HopperConfig config) {
    // Of groups' tiles only pairs are tried, since larger clusters leave multiprocessors idle.
    const int64_t most_m = has_row_groups(lowering_.problem)
                               ? std::min<int64_t>(ceil_div(problem_.m * 3 / 2, config.tile_m), 2)
                               : tiles_m(config);
    for (const auto& [cluster_m, cluster_n] : kClusters) {
      config.cluster_m = cluster_m;
      config.cluster_n = cluster_n;
      // Sharing a few rows saves less than the cluster costs.
      const bool shares_little = config.tile_rhs() < 32 && config.cluster_lhs() > 1;
      if (cluster_m <= most_m && cluster_n <= tiles_n(config) && !shares_little) {
        add_orders(config);
      }
    }
  }

  // Panels keep a large rhs in L2. Row by row, neighbouring blocks ask for the same lhs at once,
  // which the GPU then fetches only once.
  void add_orders(HopperConfig config) {
    if (has_row_groups(lowering_.problem)) {  // A panel is then about one group's tiles.
      const double bytes =
          weight_element_bytes(problem_) * problem_.n * problem_.k * products_of(problem_);
      const bool stays_in_cache = 4 * bytes <= static_cast<double>(device_.cache_bytes);
      const int64_t clusters_m = ceil_div(problem_.m, config.cluster_rows());
      config.group =
          stays_in_cache
              ? 1
              : static_cast<int>(std::clamp<int64_t>(2 * clusters_m - 1, 1, 8 / config.cluster_m));
      add_stages(config);
      return;
    }
    const int64_t tiles_lhs = config.swap ? tiles_n(config) : tiles_m(config);
    const int64_t tiles_rhs = config.swap ? tiles_m(config) : tiles_n(config);
    const double rhs_bytes =
        static_cast<double>(config.swap ? problem_.m : problem_.n * products_of(problem_)) *
        problem_.k * size_bytes(problem_.a_dtype) * lowering_.planes;
    const bool few_tiles = tiles_lhs * tiles_rhs <= device_.compute_units;
    const bool order_matters = tiles_lhs > config.cluster_lhs() && tiles_rhs > config.cluster_rhs();
    if (!order_matters || few_tiles || 2 * rhs_bytes <= static_cast<double>(device_.cache_bytes)) {
      config.group = 1;
      add_stages(config);
    }
    if (order_matters) {
      config.group = std::max(2, 2048 / config.tile_lhs() / config.cluster_lhs());
      add_stages(config);
    }
  }

  void add_stages(HopperConfig config) {
    const int64_t k_blocks = ceil_div(ceil_div(problem_.k, config.tile_k), config.split_k);
    const int64_t useful =
        config.split_k == 1 ? device::kMaxStages : std::max<int64_t>(k_blocks, 2);

    int earlier = 0;
    for (const int blocks : {2, 1}) {
      config.stages = static_cast<int>(
          std::min<int64_t>(most_stages(device_, lowering_, config, blocks), useful));
      const HopperShape shape = shape_of(device_, lowering_, config);
      if (config.stages == earlier || shape.resident_blocks < blocks ||
          hopper_refusal(device_, lowering_, config) != nullptr) {
        continue;
      }
      earlier = config.stages;
      config.prefetch = static_cast<int>(
          ceil_div(has_ids(lowering_.problem) ? kExpertPrefetchBytes : kPrefetchBytes,
                   products_of(problem_) * config.tile_n * config.tile_k *
                       format_of(problem_.b_dtype).size_bits / 8));

      const double estimate_us = hopper_estimate_us(device_, lowering_, config);
      ranked_.push_back({.config = config,
                         .estimate_us = estimate_us,
                         .reads_b_early = !lowering_.repacks_b && !is_grouped(lowering_.problem) &&
                                          estimate_us < kShortLaunchUs,
                         .fit = fit_of(config),
                         .sum_registers = shape.sum_registers,
                         .may_spill = shape.may_spill});
    }
  }

  Fit fit_of(const HopperConfig& config) const {
    if (config.stream_k || (has_row_groups(lowering_.problem) && config.cluster_m > 1)) {
      return Fit::kUnfittedSchedule;
    }
    return config.overlap || config.ping_pong || (config.widen && lowering_.planes > 1)
               ? Fit::kUnfittedLoop
               : Fit::kFitted;
  }

  int64_t tiles_m(const HopperConfig& config) const { return ceil_div(problem_.m, config.tile_m); }
  int64_t tiles_n(const HopperConfig& config) const { return ceil_div(problem_.n, config.tile_n); }

  const DeviceInfo& device_;
  const Lowering& lowering_;
  Problem problem_;
  std::vector<RankedHopper>& ranked_;
};

// Compiling costs far more than timing, so the shortlist has a few configs each of a few kernels.
struct Places {
  int in_all;
  int for_each_kernel;
  double reach;  // The most that an estimate may be, over the best.
};

// Rougher estimates reach further, or have a few places of their own.
Places places_for(const Problem& problem, double best_us, Fit fit) {
  Places places = best_us < kShortLaunchUs ? Places{24, 3, 1.3} : Places{12, 3, 1.1};
  if (has_row_groups(problem)) {
    return {fit == Fit::kFitted ? 24 : 10, fit == Fit::kFitted ? 2 : 1, 1.6};
  }
  if (fit != Fit::kFitted) {
    places.in_all = fit == Fit::kUnfittedSchedule ? 2 : 8;
    places.for_each_kernel = 2;
  }
  return places;
}

void shortlist(std::vector<RankedHopper>& ranked, double best_us, Fit fit, Places places) {
  constexpr size_t kKernels = 10;
  std::map<std::array<int, 7>, int> taken;
  for (RankedHopper& entry : ranked) {
    if (places.in_all == 0 || entry.estimate_us > places.reach * best_us) {
      return;
    }
    const HopperConfig& c = entry.config;
    const std::array kernel = {c.swap,      c.tile_m, c.tile_n,   c.tile_k,
                               c.consumers, c.widen,  c.ping_pong};
    if (entry.fit == fit && (taken.contains(kernel) || taken.size() < kKernels) &&
        ++taken[kernel] <= places.for_each_kernel) {
      entry.shortlisted = true;
      --places.in_all;
    }
  }
}

// How much of B to ask for early depends on where blocks happen to fall, which only timing tells.
void add_early_reads(std::vector<RankedHopper>& ranked) {
  // Where blocks take several tiles, their epilogues matter more than their start.
  const auto warmed = 10 - std::ranges::count_if(ranked, [](const RankedHopper& entry) {
                        return entry.shortlisted && entry.config.ping_pong;
                      });
  constexpr int kPrefetched = 4;
  std::vector<RankedHopper> all;
  int rank = 0;
  for (const RankedHopper& entry : ranked) {
    all.push_back(entry);
    if (!entry.shortlisted || !entry.reads_b_early || entry.fit != Fit::kFitted) {
      continue;
    }
    all.push_back(entry);
    all.back().config.warm = kWarmStages;
    all.back().shortlisted = rank < warmed;
    all.push_back(entry);
    all.back().config.prefetch *= 4;
    all.back().shortlisted = rank++ < kPrefetched;
  }
  ranked = std::move(all);
}

}  // namespace

std::vector<RankedHopper> rank_hopper_configs(const DeviceInfo& device, const Problem& problem) {
  std::vector<RankedHopper> ranked;
  for (const auto& [swap, widen] : {std::pair{0, 0}, {1, 0}, {0, 1}, {1, 1}}) {
    HopperConfig start;
    start.swap = swap;
    start.widen = widen;
    if (start.widen ? can_widen(problem, swap != 0) : !has_codes_to_widen(problem)) {
      const Lowering lowering = lower_for_hopper(problem, start);
      Space(device, lowering, ranked).add_tiles(start);
    }
  }
  std::stable_sort(ranked.begin(), ranked.end(), [](const auto& left, const auto& right) {
    return left.estimate_us < right.estimate_us;
  });
  const auto best = std::ranges::find(ranked, Fit::kFitted, &RankedHopper::fit);
  if (best != ranked.end()) {
    const double best_us = best->estimate_us;
    std::erase_if(
        ranked, [&](const RankedHopper& entry) { return entry.estimate_us > kHopeless * best_us; });
    for (const Fit fit : {Fit::kFitted, Fit::kUnfittedSchedule, Fit::kUnfittedLoop}) {
      shortlist(ranked, best_us, fit, places_for(problem, best_us, fit));
    }
    add_early_reads(ranked);
  }
  return ranked;
}

}  // namespace gemmd::cuda
