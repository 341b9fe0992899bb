#pragma once

// Unpacking: codes of 4 or 8 bits become the activations' type in registers, with their zeros and
// scales. packed_layout.h says where those lie.

#include "pairs.cuh"
#include "scale_tile.cuh"
#include "synchronize.cuh"

namespace gemmd::device {

// One thread's part of a tile of 16 by 16 codes.
class PackedFragment {
 public:
  PackedFragment() = default;

  // From shared memory: the tile at `codes`, which has the stage's depth `k` of the lines from
  // `line` on, and what goes with it in the ScaleTile at `scales`.
  DEVICE PackedFragment(const char* codes, const char* scales, int line, int k) {
#pragma unroll
    for (int i = 0; i < kCodeBits / 4; ++i) {
      words_[i] = load_code(4, codes, i * 32 + threadIdx.x % 32);
    }
    const u32 group = static_cast<u32>(line) / 16 * ScaleTile::kGroups + ScaleTile::group_at(k);
    const u32 pair = group * 8 + fragment_row(0);
    scales_ = load_code(2 * ScaleTile::kScaleBytes, scales, pair);
    zeros_ = kHasZeros ? load_code(2, scales + ScaleTile::kZerosOffset, pair)
                       : 0x0101 << (kCodeBits - 1);
  }

  DEVICE void unpack(u32 (&fragment)[4]) const {
    const u32 scales = decoded_scales();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      fragment[i] =
          multiply_pairs(values_of(i), __byte_perm(scales, 0, i % 2 == 0 ? 0x1010 : 0x3232));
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

  // e2m1's bits are put where rhs's type has its own, and so read too small by this factor. NVFP4's
  // scales have room to make up for all of it but 128, which saves a multiplication.
  static constexpr u32 kExponentGap = kIsBf16 ? 0x7E80 : 0x7400;
  static constexpr u32 kExponentGapOver128 = kIsBf16 ? 0x7B00 : 0x5800;

  // Each kind of scale is exact in rhs's type.
  DEVICE u32 decoded_scales() const {
    if constexpr (kIsNvfp4) {
      const u32 pair = kConvertsOcpFp8 ? fp8_values(kE4M3, scales_)
                                       : encode_pair(kRhsType, decode(kE4M3, scales_ & 0xFF),
                                                     decode(kE4M3, scales_ >> 8));
      return multiply_pairs(pair, both_halves(kExponentGapOver128));
    }
    return kLhsType == kE2M1 ? e8m0_values(__byte_perm(scales_, 0, 0x4140)) : scales_;
  }

  // Of register `i` of the fragment.
  DEVICE u32 values_of(int i) const {
    const u32 word = words_[i * kCodeBits / 16];
    const u32 zero = zeros_ >> i % 2 * 8 & 0xFF;
    if constexpr (kLhsType == kE2M1) {
      // One copy of the code ends at the sign, and another in the mantissa's first bit. In bf16
      // they do not overlap, so one product makes both.
      constexpr int kShift = kIsBf16 ? 6 : 9;
      const u32 codes = word >> i / 2 * 8 & both_halves(0xF << i % 2 * 4);
      const u32 copies =
          kIsBf16 ? codes * ((1 << 12 | 1 << kShift) >> i % 2 * 4)
                  : codes << (12 - i % 2 * 4) & both_halves(0x8000) | codes << (kShift - i % 2 * 4);
      const u32 bits = copies & both_halves(0x8000 | 7 << kShift);
      return kIsNvfp4 ? bits : multiply_pairs(bits, both_halves(kExponentGap));
    }
    const u32 codes = word >> i * kCodeBits % 16;
    if constexpr (kLhsType == kInt8) {
      return byte_values<false, kHasZeros>(codes, zero);
    }
    return subtract_pairs(mask_and_flip(codes, 0x000F000F, both_halves(kAnchor)),
                          both_halves(kAnchor + zero));
  }

  u32 words_[kCodeBits / 4];
  u32 scales_;  // Of this thread's two rows.
  u32 zeros_;
};

}  // namespace gemmd::device
