#pragma once

#include "gemmd/device.h"
#include "kernels/cuda/runtime/families.h"
#include "kernels/gpu/repack.h"
#include "kernels/gpu/tiling.h"

namespace gemmd::cuda {

// Stages, and all of the tiling but the tile and the swap, reach the kernel at run time. Stages and
// split_k can still change how it is compiled.
struct HopperConfig : Tiling {
  int tile_k = 0;
  int consumers = 0;  // Warpgroups that multiply.
  int widen = 0;      // Whether lhs becomes 16-bit in registers, not in a step before.
  int stages = 0;
  int prefetch = 0;   // Stages of B that are asked for while the previous kernel ends.
  int warm = 0;       // Further stages, which are read a little at a time.
  int stream_k = 0;   // Whether the last rounds of tiles are shared out by their K blocks.
  int overlap = 0;    // Whether a stage's products are scaled while the next are made.
  int ping_pong = 0;  // Whether the consumers have a tile each, and multiply in turn.

  int consumers_of_tile() const { return ping_pong ? 1 : consumers; }
  int subtiles() const { return tile_lhs() / 64 / consumers_of_tile(); }  // For each consumer.
};

// What follows from a config and a lowered problem.
struct HopperShape {
  DType lhs_type;
  DType rhs_type;
  bool lhs_is_k_major;
  bool rhs_is_k_major;
  int lhs_lines;  // In a stage. A gate's follow B's.
  int rhs_lines;
  int width_step;  // A group's last tile multiplies only the least multiple of this that it needs.
  int lhs_stage_bytes;
  int rhs_stage_bytes;
  int scale_stage_bytes;  // Of packed weights.
  int promoted_stages;    // After how many stages the sums are added in FP32; 0 for never.
  int max_k;              // As in HopperRule.
  int sum_registers;
  bool may_spill;  // Whether so few registers are left that only compiling tells.
  int chunk_width;
  int store_slots;
  int shared_memory_bytes;
  int reduction_bytes;  // What the stages must hold when K is split.
  int resident_blocks;  // On one multiprocessor.

  int stage_bytes() const { return lhs_stage_bytes + rhs_stage_bytes + scale_stage_bytes; }
};

// Whether lhs can become 16-bit in registers: as FP8, int8 or packed weights, or as an f32 operand.
bool can_widen(const Problem& problem, bool swap);

// The repacks that the config needs, and the problem that they and the routing leave to the kernel.
Lowering lower_for_hopper(const Problem& problem, const HopperConfig& config);

HopperShape shape_of(const DeviceInfo& device, const Lowering& lowering,
                     const HopperConfig& config);

// The most stages that leave room for `blocks` blocks on a multiprocessor.
int most_stages(const DeviceInfo& device, const Lowering& lowering, HopperConfig config,
                int blocks);

// Why the kernel cannot run the problem so, or null.
const char* hopper_refusal(const DeviceInfo& device, const Lowering& lowering,
                           const HopperConfig& config);

}  // namespace gemmd::cuda
