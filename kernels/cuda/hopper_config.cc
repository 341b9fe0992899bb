#include "kernels/cuda/hopper_config.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "kernels/cuda/device/arguments.h"
#include "kernels/formats.h"

namespace gemmd::cuda {
namespace {

constexpr int kSlabBytes = 128;
constexpr int kMaxSumRegisters = 208;  // Of a consumer's 232.
constexpr int kPortableClusterBlocks = 8;

// The tensor cores truncate as they add, so the error grows with K. At this depth it is still
// about half of what is allowed.
constexpr int kMaxUnpromotedK = 1 << 15;

bool must_promote(const Lowering& lowering, const HopperConfig& config) {
  const Problem& p = lowering.problem;
  return (is_fp8(p.a_dtype) && !p.fast_math) || lowering.planes == 3 || p.scale == Scale::kBlock ||
         p.k > int64_t{kMaxUnpromotedK} * config.split_k;
}

// Each resident block costs one more kilobyte than it asks for.
int budget_bytes(const DeviceInfo& device, int blocks) {
  constexpr int kReservedBytes = 1024;
  return (static_cast<int>(device.shared_memory_bytes) + kReservedBytes) / blocks - kReservedBytes;
}

int slot_set_bytes(const HopperConfig& config) {
  return config.persistent() ? 4 * config.consumers * device::kStoreSlotBytes : 0;
}

int sum_tile_bytes(const HopperConfig& config) {
  const int padding = config.swap ? device::kSwappedSumPadding : device::kSumPadding;
  return config.persistent() ? 0 : config.tile_m * (config.tile_n + padding) * 4;
}

const char* tile_refusal(const Problem& p, const HopperConfig& config, const HopperShape& shape) {
  const int bands = config.tile_p() / 64 / config.consumers;
  if (config.tile_p() != bands * 64 * config.consumers || bands > 2) {
    return "each consumer takes 64 or 128 rows of the tile";
  }
  if (config.tile_q() % (config.swap ? 8 : 16) != 0) {
    return "tile_m must be a multiple of 8, and tile_n of 16";
  }
  if (!shape.q_is_k_major && config.tile_q() % 64 != 0) {
    return "an operand whose K is not contiguous is read in squares of 64";
  }
  if (config.tile_k * size_bytes(p.b_dtype) % kSlabBytes != 0) {
    return "tile_k must cover whole rows of 128 bytes";
  }
  if (shape.sum_registers > kMaxSumRegisters || bands * config.tile_q() > 384) {
    return "the sums do not fit in registers";
  }
  return nullptr;
}

const char* feature_refusal(const Problem& p, const HopperConfig& config) {
  if (p.m == 0 || p.n == 0 || p.k == 0 || p.batch == 0) {
    return "the copy engine cannot describe an empty operand";
  }
  if (config.widen && !config.swap) {
    return "only the 64-row side can come from registers, so widening needs swap";
  }
  if (p.has_bias_grad() && config.swap) {
    return "the bias gradient needs A on the 64-row side";
  }
  if (p.scale == Scale::kBlock &&
      (config.tile_k != kScaleBlock || (config.swap ? 64 : kScaleBlock) % config.tile_q() != 0)) {
    return "a stage must lie within one block of scales";
  }
  if (is_fp8(p.a_dtype) && !p.fast_math && config.tile_k > 256) {
    return "FP8 sums must be promoted at least every 256 along K";
  }
  return nullptr;
}

const char* cluster_refusal(const HopperConfig& config, const HopperShape& shape) {
  if (!std::has_single_bit(static_cast<unsigned>(config.cluster_m * config.cluster_n)) ||
      config.cluster_blocks() > kPortableClusterBlocks) {
    return "a cluster's sides are powers of two, and it has at most 8 blocks";
  }
  if (shape.q_is_k_major && config.tile_q() % (8 * config.cluster_p()) != 0) {
    return "the blocks that share a tile must each fetch a multiple of 8 rows";
  }

  return nullptr;
}

}  // namespace

HopperShape shape_of(const DeviceInfo& device, const Lowering& lowering,
                     const HopperConfig& config) {
  const Problem& p = lowering.problem;
  HopperShape shape = {};
  shape.p_type = config.swap ? p.b_dtype : p.a_dtype;
  shape.q_type = config.swap ? p.a_dtype : p.b_dtype;
  shape.p_is_k_major = config.swap ? p.b_is_k_major() : p.a_is_k_major();
  shape.q_is_k_major = config.swap ? p.a_is_k_major() : p.b_is_k_major();
  const int depth = config.tile_k * lowering.planes;
  shape.p_stage_bytes = config.tile_p() * depth * size_bytes(shape.p_type);
  shape.q_stage_bytes = config.tile_q() * depth * size_bytes(shape.q_type);
  shape.promotes = must_promote(lowering, config);
  shape.max_k = shape.promotes ? 0 : kMaxUnpromotedK * config.split_k;
  const int bands = config.tile_p() / 64 / config.consumers;
  shape.sum_registers = (bands + shape.promotes) * config.tile_q() / 2 + (config.widen ? 32 : 0);
  shape.store_q = std::gcd(config.tile_q(), std::min(64, kSlabBytes / size_bytes(p.out_dtype)));

  const int body_bytes = std::max(config.stages * shape.stage_bytes(), sum_tile_bytes(config));
  const auto bytes_with = [&](int slots) {
    return device::kHopperHeaderBytes + body_bytes + slots * slot_set_bytes(config);
  };
  const bool few_registers = shape.sum_registers <= (config.consumers == 1 ? 128 : 64);
  shape.resident_blocks = few_registers && bytes_with(1) <= budget_bytes(device, 2) ? 2 : 1;
  shape.store_slots = config.persistent() ? 4 : 0;
  while (shape.store_slots > 1 &&
         bytes_with(shape.store_slots) > budget_bytes(device, shape.resident_blocks)) {
    shape.store_slots /= 2;
  }
  shape.shared_memory_bytes = bytes_with(shape.store_slots);
  return shape;
}

int most_stages(const DeviceInfo& device, const Lowering& lowering, HopperConfig config,
                int blocks) {
  const int room_bytes =
      budget_bytes(device, blocks) - device::kHopperHeaderBytes - slot_set_bytes(config);
  return std::min(room_bytes / shape_of(device, lowering, config).stage_bytes(),
                  device::kMaxStages);
}

const char* hopper_refusal(const DeviceInfo& device, const Lowering& lowering,
                           const HopperConfig& config) {
  const HopperShape shape = shape_of(device, lowering, config);
  for (const char* reason :
       {feature_refusal(lowering.problem, config), tile_refusal(lowering.problem, config, shape),
        cluster_refusal(config, shape)}) {
    if (reason != nullptr) {
      return reason;
    }
  }
  if (config.stages < 2 || shape.shared_memory_bytes > budget_bytes(device, 1)) {
    return "it needs more shared memory than the device has";
  }
  return nullptr;
}

}  // namespace gemmd::cuda
