#include "kernels/cuda/portable/config_space.h"

#include <bit>
#include <cmath>

#include "kernels/core/grouping.h"
#include "kernels/core/rounding.h"
#include "kernels/core/siblings.h"
#include "kernels/cuda/runtime/unpacking.h"

namespace gemmd::cuda {
namespace {

constexpr int kMostSwappedTokens = 128;  // But for the weights that only that kernel widens.

// tile_n, warps_n and warps_k.
constexpr std::array<std::array<int, 3>, 7> kSwappedWarps = {
    {{16, 1, 4}, {32, 2, 2}, {32, 1, 4}, {64, 4, 1}, {64, 2, 2}, {128, 4, 1}, {128, 4, 2}}};

// For a problem whose groups are evenly spread.
int64_t portable_tiles(const Problem& p, const PortableConfig& c) {
  return ceil_div(p.m, c.tile_m) * tiles_across(p, c.tile_n) * p.batch;
}

void add_plain_configs(std::vector<PortableConfig>& configs) {
  for (PortableConfig config : kPortableTiles) {
    config.group = std::min(64, 1024 / config.tile_m);
    for (config.stages = 4; config.stages >= 2; --config.stages) {
      configs.push_back(config);
    }
  }
}

// The largest stage of which three fit in a block's bytes, and as many as fit.
void fit_stages(const Problem& problem, int block_bytes, PortableConfig& config) {
  config.tile_k = portable_weight_bits(problem) < 16 ? 512 : 256;
  while (config.tile_k > 64 && (3 * portable_stage_bytes(problem, config) > block_bytes ||
                                config.tile_k >= 2 * problem.k)) {
    config.tile_k /= 2;
  }
  config.stages = std::clamp(block_bytes / portable_stage_bytes(problem, config), 3, 6);
}

// Splits need no compilation, but each costs a place in the race, so a kernel gets two.
void add_best_splits(const DeviceInfo& device, const Problem& problem, PortableConfig config,
                     std::vector<PortableConfig>& configs) {
  const int64_t tiles = std::max<int64_t>(portable_tiles(evenly_spread(problem), config), 1);
  const int64_t ample = std::clamp<int64_t>(4 * device.compute_units / tiles, 1, kMaxPortableSplit);
  const int64_t most = std::min(ceil_div(problem.k, config.tile_k), ample);
  std::vector<std::pair<double, int>> times_and_splits;
  for (config.split_k = 1; config.split_k <= most; ++config.split_k) {
    times_and_splits.emplace_back(portable_estimate_us(device, problem, config), config.split_k);
  }
  std::ranges::sort(times_and_splits);
  for (size_t i = 0; i < std::min<size_t>(times_and_splits.size(), 2); ++i) {
    config.split_k = times_and_splits[i].second;
    configs.push_back(config);
  }
}

void add_swapped_configs(const DeviceInfo& device, const Problem& problem,
                         std::vector<PortableConfig>& configs) {
  const int64_t tokens = evenly_spread(problem).m;
  if (tokens > kMostSwappedTokens && !has_codes_to_widen(problem)) {
    return;
  }
  // Two blocks to a multiprocessor, and no more than keeps the memory busy.
  const int block_bytes = std::min(static_cast<int>(device.shared_memory_bytes) / 2, 80 << 10);
  const int widest = static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(tokens, 8, 64)));
  for (int tile_m = widest; tile_m >= std::min(widest, 32); tile_m /= 2) {
    for (const auto& [tile_n, warps_n, warps_k] : kSwappedWarps) {
      PortableConfig config = {.tile_m = tile_m,
                               .tile_n = tile_n,
                               .warps_m = 1,
                               .warps_n = warps_n,
                               .swap = 1,
                               .warps_k = warps_k,
                               .widen = has_codes_to_widen(problem)};
      fit_stages(problem, block_bytes - 1024, config);
      add_best_splits(device, problem, config, configs);
    }
  }
}

// A block's pass over one stage takes the longest of its arithmetic, its loads and their latency.
double pass_cycles(const Problem& p, const PortableConfig& c) {
  constexpr double kProductsPerCycle = 1024;
  constexpr double kUnpackedPerCycle = 32;
  constexpr double kBytesPerCycle = 25.6;
  constexpr double kLatencyCycles = 900;
  const double weights = products_of(p) * c.tile_n * portable_depth(p, c);
  const double products_per_cycle = kProductsPerCycle * 16 / portable_input_bits(p);
  return std::max({weights * (c.tile_m / products_per_cycle + c.widen / kUnpackedPerCycle),
                   portable_stage_bytes(p, c) / kBytesPerCycle, kLatencyCycles / c.stages});
}

}  // namespace

double portable_estimate_us(const DeviceInfo& device, const Problem& problem,
                            const PortableConfig& c) {
  constexpr double kCyclesPerUs = 1600;
  constexpr double kLaunchUs = 3;
  constexpr double kHandoverUs = 1.2;  // The sums and their flag go through L2.
  constexpr double kRecordBytesPerUs = 30e3;
  const gpu::Lowering lowering = lower_for_portable(problem);
  const Problem p = evenly_spread(problem);
  const int splits = c.tiling().split_k;
  const auto waves =
      static_cast<double>(ceil_div(portable_tiles(p, c) * splits, device.compute_units));
  const int64_t passes = ceil_div(ceil_div(p.k, portable_depth(p, c)), splits) * lowering.planes *
                         (lowering.planes + 1) / 2;
  const double blocks_us = waves * passes * pass_cycles(p, c) / kCyclesPerUs;

  // Memory is slower in short runs. Limits overlap, but not perfectly.
  const double run_bytes =
      portable_depth(p, c) * (is_packed(p) ? 16 : 1) * portable_weight_bits(p) / 8.0;
  const double weight_bytes = static_cast<double>(p.n) * p.k * p.batch * products_of(p) *
                              (is_packable(p.b_dtype) ? weight_element_bytes(p) : 2);
  const double memory_us =
      device.memory_bytes_per_s > 0
          ? 1e6 * weight_bytes * (1 + 12 / run_bytes) / device.memory_bytes_per_s
          : 0;
  const double main_us = std::pow(std::pow(blocks_us, 4) + std::pow(memory_us, 4), 0.25);

  const double record_bytes = 4.0 * std::min<int64_t>(p.m, c.tile_m) * c.tile_n * products_of(p);
  const double split_us =
      splits > 1 ? kHandoverUs + (splits + waves) * record_bytes / kRecordBytesPerUs : 0;
  return lowering.estimate_us + kLaunchUs + main_us + split_us;
}

std::vector<PortableConfig> rank_portable_configs(const DeviceInfo& device,
                                                  const Problem& problem) {
  std::vector<PortableConfig> configs;
  if (!has_codes_to_widen(problem)) {
    add_plain_configs(configs);
  }
  add_swapped_configs(device, problem, configs);
  std::erase_if(configs, [&](const PortableConfig& config) {
    return portable_refusal(device, problem, config) != nullptr;
  });
  std::ranges::stable_sort(configs, {}, [&](const PortableConfig& config) {
    return portable_estimate_us(device, problem, config);
  });
  return configs;
}

}  // namespace gemmd::cuda
