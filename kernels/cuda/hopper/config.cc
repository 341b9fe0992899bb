#include "kernels/cuda/hopper/config.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "kernels/core/formats.h"
#include "kernels/core/grouping.h"
#include "kernels/core/quantized.h"
#include "kernels/core/rounding.h"
#include "kernels/core/siblings.h"
#include "kernels/cuda/hopper/hopper_arguments.h"
#include "kernels/cuda/runtime/unpacking.h"
#include "kernels/gpu/routing.h"

namespace gemmd::cuda {
namespace {

constexpr int kMaxSumRegisters = 208;  // Of a consumer's 232, or 224 beside warps that gather.
constexpr int kPortableClusterBlocks = 8;
constexpr int kSiblingPieceRows = 32;  // With fewer, a stage would take too many requests.
constexpr int kStageAlignmentBytes = 8 * device::kRowBytes;

// The tensor cores truncate as they add, so the error grows with K. At this depth it is still
// about half of what is allowed, and no sum of int8 products overflows.
constexpr int kMaxUnpromotedK = 1 << 15;

// The tensor cores keep about 14 bits of FP8 sums. Promoting every 256 along K leaves an error of
// 2e-4, but twice that in the largest sums, which shows wherever a result is kept in FP32.
int most_unpromoted_fp8_k(const Problem& p) {
  const bool keeps_f32 = p.amax || p.out_dtype == DType::kF32 ||
                         p.pre_activation_dtype == DType::kF32 || p.bias_grad_dtype == DType::kF32;
  return keeps_f32 ? 128 : 256;
}

// Of a lowered problem.
bool splits_f32(const Problem& p) { return p.a_dtype == DType::kF32 || p.b_dtype == DType::kF32; }

bool can_split_f32(const Problem& p, bool swap) {
  return p.b_dtype == DType::kF32 && (swap ? p.b_is_k_major() : p.a_is_k_major()) &&
         p.scale != Scale::kMx && p.scale != Scale::kBlock && !p.has_bias_grad() && !is_grouped(p);
}

int promoted_stages(const Lowering& lowering, const HopperConfig& config) {
  const Problem& p = lowering.problem;
  if (is_fp8(p.a_dtype) && !p.fast_math && p.scale != Scale::kBlock) {
    const bool in_pairs = 2 * config.tile_k <= most_unpromoted_fp8_k(p) && config.stages >= 4;
    return in_pairs ? 2 : 1;
  }
  return lowering.planes == 3 || splits_f32(p) || p.scale == Scale::kBlock ||
         p.k > int64_t{kMaxUnpromotedK} * config.split_k;
}

// Each resident block costs one more kilobyte than it asks for.
int budget_bytes(const DeviceInfo& device, int blocks) {
  constexpr int kReservedBytes = 1024;
  return (static_cast<int>(device.shared_memory_bytes) + kReservedBytes) / blocks - kReservedBytes;
}

// One store slot for each consumer warp, of 16 rows.
int slot_set_bytes(const Problem& problem, const HopperConfig& config, int chunk_width) {
  return 4 * config.consumers * 16 * chunk_width * size_bytes(problem.out_dtype);
}

// See split_k.cuh.
int reduction_bytes(const Problem& problem, const HopperConfig& config) {
  const int warp_tile_bytes =
      16 * 4 * (products_of(problem) * config.tile_rhs() + (problem.has_bias_grad() ? 8 : 0));
  const auto owned = static_cast<int>(ceil_div(config.tile_lhs() / 16, config.split_k));
  return owned * (config.split_k - 1) * warp_tile_bytes;
}

// With swap, a thread holds a scale for each of its tokens instead; see block_scales.cuh.
bool spans_too_many_scales(const HopperConfig& config) {
  const int64_t latest_start = kScaleBlock - std::gcd<int64_t>(config.tile_n, kScaleBlock);
  return config.swap ? config.tile_m > 64 : latest_start + config.tile_n > 2 * kScaleBlock;
}

const char* tile_refusal(const Problem& p, const HopperConfig& config, const HopperShape& shape) {
  const int subtiles = config.subtiles();
  if (config.tile_lhs() != subtiles * 64 * config.consumers_of_tile() || subtiles > 2) {
    return "each consumer takes 64 or 128 rows of the tile";
  }
  if (config.tile_rhs() % (config.swap ? 8 : 16) != 0) {
    return "tile_m must be a multiple of 8, and tile_n of 16";
  }
  if (p.a_dtype == DType::kInt8 && shape.rhs_lines > 32 && shape.rhs_lines % 16 != 0) {
    return "with int8, a tile_m above 32 must be a multiple of 16";
  }
  if (!std::has_single_bit(static_cast<unsigned>(config.tile_k)) ||
      config.tile_k * size_bytes(p.a_dtype) < device::kRowBytes) {
    return "tile_k must be a power of two that covers 128 bytes of A";
  }
  if (shape.sum_registers > kMaxSumRegisters ||
      subtiles * products_of(p) * config.tile_rhs() > 384 || shape.rhs_lines > 256) {
    return "the sums do not fit in registers";
  }
  return nullptr;
}

const char* feature_refusal(const Lowering& lowering, const HopperConfig& config) {
  const Problem& p = lowering.problem;
  if (p.m == 0 || p.n == 0 || p.k == 0 || p.batch == 0) {
    return "TMA cannot describe an empty operand";
  }
  if (splits_f32(p) && config.tile_k != 64) {
    return "the planes of only 64 along K fit in registers";
  }
  if (p.gate &&
      ((config.widen && !is_packed(p)) || (!p.b_is_k_major() && config.tile_n % 64 != 0))) {
    return "only a packed gate is widened, and a gate needs a tile_n that 64 divides unless K is "
           "contiguous";
  }
  if (is_packed(p) && (config.cluster_m > 1 || config.tile_k > 32 * p.group_size)) {
    return "packed weights are not multicast, and a stage has at most 32 of their groups";
  }
  const bool spans_siblings =
      p.b_is_k_major() && !is_packed(p) && config.tile_n % kSiblingPieceRows == 0;
  if (!siblings_align(p, spans_siblings ? kSiblingPieceRows : config.tile_n)) {
    return "each sibling must start where a tile does, or 32 of a K-major tile's columns that are "
           "not packed";
  }
  if (has_row_groups(p) && (config.cluster_n > 1 || config.stream_k)) {
    return "with groups of rows, tiles share only their weights, and are not streamed";
  }
  if (p.grouping == Grouping::kSums &&
      (config.split_k > 1 || config.stream_k || lowering.planes > 1)) {
    return "a group of terms is not split, and has no planes";
  }
  if (config.stream_k && (config.split_k > 1 || p.has_bias_grad())) {
    return "stream-K goes with neither split_k nor a bias gradient";
  }
  if (p.has_bias_grad() && config.swap) {
    return "the bias gradient needs A on the 64-row side";
  }
  if (p.scale == Scale::kBlock && (config.tile_k != kScaleBlock || spans_too_many_scales(config))) {
    return "a stage must lie within one block of scales along K, and a tile within two along N";
  }
  if (config.overlap && (p.scale != Scale::kBlock || p.has_bias_grad() || config.widen ||
                         config.tile_lhs() != 64 * config.consumers)) {
    return "overlap needs block scales and one subtile for each consumer, and goes with neither "
           "widen nor a bias gradient";
  }
  if (is_fp8(p.a_dtype) && !p.fast_math && config.tile_k > most_unpromoted_fp8_k(p)) {
    return "FP8 sums must be promoted every 256 along K, or every 128 for an FP32 result";
  }
  return nullptr;
}

const char* schedule_refusal(const HopperConfig& config, const HopperShape& shape) {
  if (!std::has_single_bit(static_cast<unsigned>(config.cluster_m * config.cluster_n)) ||
      config.cluster_blocks() > kPortableClusterBlocks) {
    return "a cluster's sides are powers of two, and it has at most 8 blocks";
  }
  if (config.ping_pong && (config.consumers != 2 || config.split_k > 1 || config.stream_k ||
                           config.widen || shape.promoted_stages > 0)) {
    return "ping-pong needs two consumers and the plain main loop, and does not divide K";
  }
  if (shape.reduction_bytes > config.stages * shape.stage_bytes()) {
    return "the stages are too small to hold the sums of a split K";
  }
  return nullptr;
}

}  // namespace

bool can_widen(const Problem& p, bool swap) {
  const bool has_narrow_weights =
      has_fp8_weights(p) || (unpacks_in_registers(p) && (!is_packed(p) || p.k <= kMaxUnpromotedK));
  return can_split_f32(p, swap) || (swap && has_narrow_weights && p.grouping != Grouping::kSums);
}

Lowering lower_for_hopper(const Problem& problem, const HopperConfig& config) {
  using enum DType;
  Lowering lowering;
  if (is_packable(problem.b_dtype)) {
    lowering = lower(problem, problem.a_dtype, problem.b_dtype, 1);
  } else if (problem.grouping == Grouping::kSums) {  // The terms must stay rows, as FP8's cannot.
    lowering = lower(problem, InputForm::kSixteenBit);
  } else if (config.widen && problem.b_dtype == kF32) {
    lowering = lower(problem, config.swap ? kBF16 : kF32, config.swap ? kF32 : kBF16,
                     planes_for(problem, InputForm::kSixteenBit));
  } else {
    lowering = lower(problem, config.widen ? InputForm::kFp8Weights : InputForm::kFp8);
  }
  lowering.problem = after_routing(lowering.problem);
  return lowering;
}

HopperShape shape_of(const DeviceInfo& device, const Lowering& lowering,
                     const HopperConfig& config) {
  const Problem& p = lowering.problem;
  HopperShape shape = {};
  shape.lhs_type = config.swap ? p.b_dtype : p.a_dtype;
  shape.rhs_type = config.swap ? p.a_dtype : p.b_dtype;
  shape.lhs_is_k_major = config.swap ? p.b_is_k_major() : p.a_is_k_major();
  shape.rhs_is_k_major = config.swap ? p.a_is_k_major() : p.b_is_k_major();
  const int depth = config.tile_k * lowering.planes;
  shape.lhs_lines = config.tile_lhs() * (config.swap ? products_of(p) : 1);
  shape.rhs_lines = config.tile_rhs() * (config.swap ? 1 : products_of(p));
  shape.lhs_stage_bytes = shape.lhs_lines * config.tile_k *
                          planes_in(shape.lhs_type, lowering.planes) *
                          format_of(shape.lhs_type).size_bits / 8;
  // An operand whose K is not contiguous is read in squares of 64.
  const auto rhs_lines = static_cast<int>(round_up(shape.rhs_lines, shape.rhs_is_k_major ? 1 : 64));
  shape.rhs_stage_bytes = rhs_lines * depth * size_bytes(shape.rhs_type);
  shape.scale_stage_bytes = static_cast<int>(
      round_up(int64_t{products_of(p)} * scale_tile_bytes(p, config.tile_n, config.tile_k),
               kStageAlignmentBytes));
  shape.promoted_stages = promoted_stages(lowering, config);
  const bool promotes = shape.promoted_stages > 0;
  // The other loops have no registers for a second width.
  const bool narrows =
      has_row_groups(p) && config.swap && config.tile_m > 32 && !promotes && !config.widen;
  shape.width_step = narrows ? static_cast<int>(round_up(config.tile_m / 4, 16)) : shape.rhs_lines;
  shape.max_k = promotes ? 0 : kMaxUnpromotedK * config.split_k;
  const int subtiles = config.subtiles();
  shape.sum_registers =
      (subtiles + promotes + config.overlap) * products_of(p) * config.tile_rhs() / 2 +
      (config.widen ? std::min(config.tile_k / 4, 32) * lowering.planes : 0);
  if (is_packed(p)) {  // The next turn's codes and scales.
    shape.sum_registers += config.tile_k == 64 ? 4 : 8;
  }
  shape.chunk_width =
      std::gcd(config.tile_rhs(), std::min(64, device::kRowBytes / size_bytes(p.out_dtype)));

  shape.reduction_bytes = reduction_bytes(p, config);
  const auto bytes_with = [&](int slots) {
    return device::kHopperHeaderBytes + config.stages * shape.stage_bytes() +
           slots * slot_set_bytes(p, config, shape.chunk_width);
  };
  // Two blocks leave each thread 168 registers, or 96 with two consumers.
  const int spare_registers = (config.widen || p.has_bias_grad() ? 16 : 0) + 8 * (subtiles - 1);
  const bool few_registers =
      shape.sum_registers + spare_registers <= (config.consumers == 1 ? 136 : 56);
  shape.resident_blocks = few_registers && bytes_with(1) <= budget_bytes(device, 2) ? 2 : 1;
  const int ample_registers = config.consumers == 1 ? 96 : 32;
  shape.may_spill = shape.resident_blocks == 2
                        ? shape.sum_registers + spare_registers > ample_registers
                        : shape.sum_registers + spare_registers > 200 ||
                              (shape.sum_registers > 160 && p.activation != Activation::kNone);
  shape.store_slots = device::kMaxStoreSlots;
  while (shape.store_slots > 1 &&
         bytes_with(shape.store_slots) > budget_bytes(device, shape.resident_blocks)) {
    shape.store_slots /= 2;
  }
  shape.shared_memory_bytes = bytes_with(shape.store_slots);
  return shape;
}

int most_stages(const DeviceInfo& device, const Lowering& lowering, HopperConfig config,
                int blocks) {
  const HopperShape shape = shape_of(device, lowering, config);
  const int room_bytes = budget_bytes(device, blocks) - device::kHopperHeaderBytes -
                         slot_set_bytes(lowering.problem, config, shape.chunk_width);
  return std::min(room_bytes / shape.stage_bytes(), device::kMaxStages);
}

const char* hopper_refusal(const DeviceInfo& device, const Lowering& lowering,
                           const HopperConfig& config) {
  const HopperShape shape = shape_of(device, lowering, config);
  for (const char* reason :
       {feature_refusal(lowering, config), tile_refusal(lowering.problem, config, shape),
        schedule_refusal(config, shape)}) {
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
