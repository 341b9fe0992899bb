#pragma once

// Unpacking: codes of 4 or 8 bits become the activations' type in registers, with their zeros and
// scales. packed_layout.h says where those lie.

#include "pairs.cuh"
#include "scale_tile.cuh"
#include "synchronize.cuh"

namespace gemmd::device {

// One thread's part of kSteps tiles of 16 by 16 codes, which follow each other along K.
template <int kSteps>
class PackedFragments {
 public:
  // From shared memory: the tiles that have the stage's depths from `k` on, of the lines from
  // `line` on, and what goes with them in the ScaleTile at `scales`. `codes` finds a depth's tile.
  template <class Codes>
  DEVICE PackedFragments(Codes codes, const char* scales, int line, int k) {
    const u32 first_group = static_cast<u32>(line) / 16 * ScaleTile::kGroups;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int i = 0; i < kCodeBits / 4; ++i) {
        words_[step][i] = load_code(4, codes(k + step * 16), i * 32 + threadIdx.x % 32);
      }
      const u32 own = kSharers > 1 ? ScaleTile::group_at(k) + threadIdx.x % kSharers
                                   : ScaleTile::group_at(k + step * 16);
      const u32 pair = (first_group + own) * 8 + fragment_row(0);
      scales_[step] = load_code(2 * ScaleTile::kScaleBytes, scales, pair);
      zeros_[step] = kHasZeros ? load_code(2, scales + ScaleTile::kZerosOffset, pair)
                               : 0x0101 << (kCodeBits - 1);
    }
  }

  DEVICE void unpack(u32 (*fragments)[4]) const {
    const u32 first = decoded(scales_[0]);
    u32 scales = 0;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if constexpr (kSharers == 1) {
        scales = step == 0 ? first : decoded(scales_[step]);
      } else if (step * 16 % ScaleTile::kGroup == 0) {
        scales = __shfl_sync(0xFFFFFFFF, first, ScaleTile::group_at(step * 16), 4);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        fragments[step][i] = multiply_pairs(values_of(step, i), half_twice(scales, i % 2));
      }
    }
  }

  // What the sums are still to be multiplied by, for column `n` of the output. Weight 1 is the
  // gate.
  static DEVICE float factor(const GemmArguments& gemm, int weight, int batch, int n) {
    const View view = kHasGate && weight == 1 ? fused(gemm).gate : sibling_of(gemm, n).weights;
    return load(kF32, view.data + batch * view.batch_stride, 0) * (kIsNvfp4 ? 128 : 1);
  }

 private:
  static constexpr bool kIsBf16 = kRhsType == kBF16;
  static constexpr bool kIsNvfp4 = kLhsType == kE2M1 && kGroupSize == 16;

  // Four neighbouring threads have the same rows. So many of them each decode one group's scales.
  static constexpr int kSharers = kLhsType == kE2M1 ? (kSteps * 16 - 1) / ScaleTile::kGroup + 1 : 1;
  static_assert(kSharers <= 4);

  // e2m1's bits are put where rhs's type has its own, and so read too small by this factor. NVFP4's
  // scales have room to make up for all of it but 128, which saves a multiplication.
  static constexpr u32 kExponentGap = kIsBf16 ? 0x7E80 : 0x7400;
  static constexpr u32 kExponentGapOver128 = kIsBf16 ? 0x7B00 : 0x5800;

  // Each kind of scale is exact in rhs's type.
  static DEVICE u32 decoded(u32 scales) {
    if constexpr (kIsNvfp4) {
      const u32 pair = kConvertsOcpFp8 ? fp8_values(kE4M3, scales)
                                       : encode_pair(kRhsType, decode(kE4M3, scales & 0xFF),
                                                     decode(kE4M3, scales >> 8));
      return multiply_pairs(pair, both_halves(kExponentGapOver128));
    }
    return kLhsType == kE2M1 ? e8m0_values(__byte_perm(scales, 0, 0x4140)) : scales;
  }

  // Code `i` of each half: its sign at bit 15, and its other bits ending in the mantissa's first.
  static DEVICE u32 e2m1_bits(u32 word, int i) {
    if constexpr (kIsBf16) {
      // A byte and its copy six bits higher have the two parts of both its codes as far apart as
      // they are needed.
      const u32 low = both_halves(0x01FF);
      const u32 spread = i < 2 ? choose_bits(low, word, word << 6) << (6 - 4 * i)
                               : choose_bits(low, word >> 6, word) << (12 - 4 * i);
      return spread & both_halves(0x81C0);
    }
    const u32 codes = word >> i / 2 * 8 & both_halves(0xF << i % 2 * 4);
    return (codes << (12 - i % 2 * 4) & both_halves(0x8000) | codes << (9 - i % 2 * 4)) &
           both_halves(0x8E00);
  }

  // Of register `i` of a step's fragment.
  DEVICE u32 values_of(int step, int i) const {
    const u32 word = words_[step][i * kCodeBits / 16];
    const u32 zero = zeros_[step] >> i % 2 * 8 & 0xFF;
    if constexpr (kLhsType == kE2M1) {
      const u32 bits = e2m1_bits(word, i);
      return kIsNvfp4 ? bits : multiply_pairs(bits, both_halves(kExponentGap));
    }
    const u32 codes = word >> i * kCodeBits % 16;
    if constexpr (kLhsType == kInt8) {
      return byte_values<false, kHasZeros>(codes, zero);
    }
    return subtract_pairs(mask_and_flip(codes, 0x000F000F, both_halves(kAnchor)),
                          both_halves(kAnchor + zero));
  }

  u32 words_[kSteps][kCodeBits / 4];
  u32 scales_[kSteps];  // Of this thread's two rows.
  u32 zeros_[kSteps];
};

}  // namespace gemmd::device
