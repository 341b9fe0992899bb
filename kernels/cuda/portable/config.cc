#include "kernels/cuda/portable/config.h"

#include <bit>

#include "kernels/core/siblings.h"
#include "kernels/cuda/runtime/unpacking.h"

namespace gemmd::cuda {
namespace {

const char* plain_kernel_refusal(const Problem& p, const PortableConfig& c) {
  const auto is_this_tile = [&](const PortableConfig& tile) {
    return tile.tile_m == c.tile_m && tile.tile_n == c.tile_n && tile.warps_m == c.warps_m &&
           tile.warps_n == c.warps_n;
  };
  if (c.tile_k != 0 || c.warps_k != 0 || c.split_k != 0 || c.widen != 0) {
    return "tile_k, warps_k, split_k and widen need swap";
  }
  if (std::ranges::none_of(kPortableTiles, is_this_tile)) {
    return "the family has no such tile and warps";
  }
  return products_of(p) * c.tile_m * c.tile_n > 128 * 128 ? "the sums do not fit in registers"
                                                          : nullptr;
}

const char* swapped_kernel_refusal(const Problem& p, const PortableConfig& c) {
  const auto is_power_of_two = [](unsigned size) { return std::has_single_bit(size); };
  if (!std::ranges::all_of(std::array{c.tile_m, c.tile_n, c.tile_k, c.warps_n, c.warps_k},
                           is_power_of_two) ||
      c.split_k == 0) {
    return "swap needs a split_k, and powers of two for the tile's sizes, warps_n and warps_k";
  }
  if (c.warps_m != 1 || c.warps() > 8 || c.tile_n < 16 * c.warps_n ||
      c.tile_k * portable_input_bits(p) < 256 * c.warps_k) {
    return "with swap, each of at most 8 warps has all the tokens, 16 or more along N, and 32 or "
           "more bytes of A along K";
  }
  if (products_of(p) * c.tile_m * c.tile_n * c.warps_k > 64 * 128) {
    return "the sums do not fit in registers";
  }
  if (p.has_bias_grad() || p.scale == Scale::kBlock || p.grouping == Grouping::kSums ||
      lower_for_portable(p).planes > 1) {
    return "swap goes with no bias gradient, block scales, groups of terms or planes";
  }
  if ((c.widen != 0) != unpacks_in_registers(p)) {
    return "the problem has no packed or int8 weights of a form that can be widened in registers";
  }
  return nullptr;
}

}  // namespace

gpu::Lowering lower_for_portable(const Problem& problem) {
  return is_packable(problem.b_dtype) ? gpu::lower(problem, problem.a_dtype, problem.b_dtype, 1)
                                      : gpu::lower(problem, gpu::InputForm::kSixteenBit);
}

int portable_input_bits(const Problem& problem) { return problem.a_dtype == DType::kInt8 ? 8 : 16; }

int portable_weight_bits(const Problem& problem) {
  return is_packable(problem.b_dtype) ? format_of(problem.b_dtype).size_bits : 16;
}

int portable_depth(const Problem& problem, const PortableConfig& c) {
  return c.swap ? c.tile_k : 1024 / portable_input_bits(problem);
}

int portable_stage_bytes(const Problem& p, const PortableConfig& c) {
  const int bits =
      portable_input_bits(p) * c.tile_m + portable_weight_bits(p) * products_of(p) * c.tile_n;
  return bits * portable_depth(p, c) / 8 + products_of(p) * scale_tile_bytes(p, c.tile_n, c.tile_k);
}

// At the end the sums take the place of the stages.
int portable_shared_bytes(const Problem& problem, const PortableConfig& c) {
  const int rows_of_sums = c.shares() * products_of(problem) * c.tile_m;
  return std::max(c.stages * portable_stage_bytes(problem, c),
                  rows_of_sums * (c.tile_n + device::kSumPadding) * 4);
}

const char* portable_refusal(const DeviceInfo& device, const Problem& problem,
                             const PortableConfig& c) {
  if (const char* reason = (c.swap ? swapped_kernel_refusal : plain_kernel_refusal)(problem, c)) {
    return reason;
  }
  if ((!problem.a_is_k_major() && c.tile_m < 64) || (!problem.b_is_k_major() && c.tile_n < 64)) {
    return "an operand whose K is not contiguous needs a tile of at least 64";
  }
  if (static_cast<uint64_t>(portable_shared_bytes(problem, c)) > device.shared_memory_bytes) {
    return "it needs more shared memory than the device has";
  }
  return nullptr;
}

}  // namespace gemmd::cuda
