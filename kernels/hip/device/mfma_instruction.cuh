#pragma once

// The matrix cores. An instruction multiplies kSide lines of B by kSide lines of A. Lane i gives
// part of line i % kSide of each, and both parts cover the same stretch of K. Which stretch does
// not matter to a sum, so a lane's 16 bytes may feed several instructions in any order.

#include "formats.cuh"
#include "mfma_arguments.h"
#include "settings.h"

namespace gemmd::device {

constexpr int kLaneGroups = kWaveLanes / kSide;
constexpr int kLaneSums = kSide * kSide / kWaveLanes;

template <class Element, int kCount>
using Vector __attribute__((vector_size(sizeof(Element) * kCount))) = Element;

using Chunk = Vector<u32, 4>;
using Fragment = Vector<float, kLaneSums>;

DEVICE int lane_index() { return threadIdx.x % kWaveLanes; }

// B is the instruction's first operand, so a lane's sums lie in one row of the output, in runs of
// four columns.
DEVICE int lane_row() { return lane_index() % kSide; }
DEVICE int lane_column(int run) { return (run * kLaneGroups + lane_index() / kSide) * 4; }

template <class Part, int kCount = kChunkBytes / sizeof(Part)>
struct Parts {
  Part of[kCount];
};

// Runs the instruction of side 16 or that of side 32 on each Part of the chunks.
#define GEMMD_MFMA(Part, of_side_16, of_side_32)                                                  \
  const auto b_parts = __builtin_bit_cast(Parts<Part>, b);                                        \
  const auto a_parts = __builtin_bit_cast(Parts<Part>, a);                                        \
  _Pragma("unroll") for (u32 i = 0; i < kChunkBytes / sizeof(Part); ++i) {                        \
    if constexpr (sizeof(Sums) == 4 * sizeof(float)) {                                            \
      sums = __builtin_amdgcn_mfma_f32_##of_side_16(b_parts.of[i], a_parts.of[i], sums, 0, 0, 0); \
    } else {                                                                                      \
      sums = __builtin_amdgcn_mfma_f32_##of_side_32(b_parts.of[i], a_parts.of[i], sums, 0, 0, 0); \
    }                                                                                             \
  }

constexpr bool has_five_exponent_bits(int type) { return type == kE5M2 || type == kE5M2Fnuz; }

// A template, so that only the branch for its types has to exist on the chip.
template <int kOfA = kAType, int kOfB = kBType, class Sums>
DEVICE void multiply_add(Sums& sums, Chunk a, Chunk b) {
  if constexpr (kOfA == kF32) {
    GEMMD_MFMA(float, 16x16x4f32, 32x32x2f32)
#ifdef __gfx950__
  } else if constexpr (kOfA == kF16) {
    using Halves = Vector<_Float16, 8>;
    GEMMD_MFMA(Halves, 16x16x32_f16, 32x32x16_f16)
  } else if constexpr (kOfA == kBF16) {
    using Halves = Vector<__bf16, 8>;
    GEMMD_MFMA(Halves, 16x16x32_bf16, 32x32x16_bf16)
#else
  } else if constexpr (kOfA == kF16) {
    using Halves = Vector<_Float16, 4>;
    GEMMD_MFMA(Halves, 16x16x16f16, 32x32x8f16)
  } else if constexpr (kOfA == kBF16) {
    using Halves = Vector<short, 4>;
    GEMMD_MFMA(Halves, 16x16x16bf16_1k, 32x32x8bf16_1k)
#endif
  } else if constexpr (has_five_exponent_bits(kOfB) && has_five_exponent_bits(kOfA)) {
    GEMMD_MFMA(long, 16x16x32_bf8_bf8, 32x32x16_bf8_bf8)
  } else if constexpr (has_five_exponent_bits(kOfB)) {
    GEMMD_MFMA(long, 16x16x32_bf8_fp8, 32x32x16_bf8_fp8)
  } else if constexpr (has_five_exponent_bits(kOfA)) {
    GEMMD_MFMA(long, 16x16x32_fp8_bf8, 32x32x16_fp8_bf8)
  } else {
    GEMMD_MFMA(long, 16x16x32_fp8_fp8, 32x32x16_fp8_fp8)
  }
}

// A chunk of B's type by which A is multiplied for its row sums.
DEVICE Chunk ones() {
  constexpr u32 kLowBits = 0xFFFFFFFF >> (32 - 8 * bytes_of(kBType));
  const u32 word = (encode(kBType, 1) & kLowBits) * (0xFFFFFFFF / kLowBits);
  return Chunk{word, word, word, word};
}

}  // namespace gemmd::device
