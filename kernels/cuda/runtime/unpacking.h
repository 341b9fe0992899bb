#pragma once

// The host's half of unpack.cuh, for the families that read packed weights and int8 as they lie.

#include <bit>

#include "kernels/core/formats.h"
#include "kernels/core/quantized.h"
#include "kernels/core/rounding.h"

namespace gemmd::cuda {

// As a group's size, so that one kernel serves every K.
inline constexpr int kWholeRow = 1 << 30;

// The kernel's kGroupSize. That of e2m1 tells the type of its scales, so it is never a whole row.
inline int compiled_group_size(const Problem& p) {
  const bool is_whole_row = is_packed(p) && p.b_dtype != DType::kE2M1 && p.group_size >= p.k;
  return is_whole_row ? kWholeRow : p.group_size;
}

// How many of a packed weight's groups a stage reaches into.
inline int groups_in_stage(int64_t group_size, int tile_k) {
  return static_cast<int>(ceil_div(tile_k, group_size));
}

// Of one weight's device::ScaleTile.
inline int scale_tile_bytes(const Problem& p, int tile_n, int tile_k) {
  if (!is_packed(p)) {
    return 0;
  }
  const int scales = tile_n * groups_in_stage(compiled_group_size(p), tile_k);
  return static_cast<int>(round_up(int64_t{scales} * packed_layout(p).scale_bytes, 128) +
                          round_up(p.zeros ? scales : 0, 128));
}

// Whether the tensor cores cannot take the weights without a change of type.
inline bool has_codes_to_widen(const Problem& p) {
  return is_packable(p.b_dtype) && p.a_dtype != DType::kInt8;
}

// A packed weight is rounded once, so its scales must be exact in A's type.
inline bool unpacks_in_registers(const Problem& p) {
  const bool has_exact_scales = p.b_dtype == DType::kE2M1
                                    ? p.group_size == kNvfp4Group || p.a_dtype == DType::kBF16
                                    : p.group_dtype == p.a_dtype;
  return has_codes_to_widen(p) && size_bytes(p.a_dtype) == 2 && p.layout == Layout::kTN &&
         p.scale != Scale::kMx &&
         (!is_packed(p) || (has_exact_scales && !p.act_order && p.k <= kWholeRow &&
                            std::has_single_bit(static_cast<unsigned>(compiled_group_size(p)))));
}

// Whether the tensor cores can take both operands as int8.
inline bool multiplies_as_int8(const Problem& p) {
  return p.a_dtype == DType::kInt8 && p.layout == Layout::kTN && p.scale != Scale::kMx &&
         !p.has_bias_grad();
}

}  // namespace gemmd::cuda
