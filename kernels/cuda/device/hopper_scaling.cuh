#pragma once

// What the Hopper main loop does to operands and sums on their way: widening FP8 weights, and
// applying the scales that vary along K.

#include "hopper_pipeline.cuh"

namespace gemmd::device {

constexpr bool kPromote = kPromotedStages > 0;

// FP8 weights beside 16-bit activations go through registers, so they must be P.
constexpr bool kWiden = bytes_of(kPType) < bytes_of(kQType);
static_assert(!kWiden || (kSwap && kPIsKMajor && kPlanes == 1));

DEVICE void prefetch_to_l1(const char* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

// The MX scales of a warp's 16 weights for one stage. The four lanes that share two weights each
// fetch one of every four blocks.
class MxScales {
 public:
  DEVICE void fetch(const GemmArguments& gemm, int batch, int n, int k_block) {
    if constexpr (kWiden && kScale == kMxScale) {
      const View& view = gemm.scale_b;
      const int last_block = (gemm.k - 1) / 32;
      const int lane = threadIdx.x % 4;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int line = min(n + fragment_row(2 * half), gemm.n - 1);
#pragma unroll
        for (int i = 0; i < kFours; ++i) {
          const int block = min(k_block * (kTileK / 32) + i * 4 + lane, last_block);
          codes_[i][half] = mx_code_at(view, batch, line, block);
        }
        // One stage's head start is too little for what comes from memory.
        const int later = min(k_block * (kTileK / 32) + 16 * (lane + 1), last_block);
        if (view.data) {
          prefetch_to_l1(view.data + index_in(view, batch, line, later * view.stride));
        }
      }
    }
  }

  // The scales at depth `k` as bf16: the upper row's in the low half, the lower row's in the high.
  DEVICE u32 at(int k) const {
    const u32(&codes)[2] = codes_[k / 128];
    const u32 own = __byte_perm(__float_as_uint(decode_e8m0(codes[0])),
                                __float_as_uint(decode_e8m0(codes[1])), 0x7632);
    return __shfl_sync(0xFFFFFFFF, own, k / 32 % 4, 4);
  }

 private:
  static constexpr int kFours = (kTileK + 127) / 128;
  u32 codes_[kFours][2];
};

// Weights are widened in runs, two or more to a stage, while the run before is multiplied.
constexpr int kRunSteps = kTileK == 64 ? 2 : 4;
using Run = u32[kRunSteps][4];

// Reads the run at depth `k` of a warp's 16 weights, which start at line `p` of the stage, as
// fragments of Q's type.
DEVICE void widen_run(Run& fragments, const char* stage, int p, int k, const MxScales& scales) {
  const int swizzle = threadIdx.x % 32 / 4 / (kRowBytes / PartP::kPitch);
  u32 both_scales = 0;
#pragma unroll
  for (int step = 0; step < kRunSteps; ++step) {
    if (kScale == kMxScale && step % 2 == 0) {
      both_scales = scales.at(k + step * 16);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int line = p + fragment_row(2 * i);
      const int unit = k % PartP::kSlabDepth / 16 + step;
      const int byte = (unit ^ swizzle) * 16 + fragment_column(2 * i);
      const char* codes =
          stage + k / PartP::kSlabDepth * PartP::kSlabBytes + line * PartP::kPitch + byte;
      u32 pair = fp8_pair_to_f16(kPType, *reinterpret_cast<const u16*>(codes));
      if constexpr (kQType == kBF16) {
        pair = encode_pair(kBF16, decode_f16(pair), decode_f16(pair >> 16));
      }
      if constexpr (kScale == kMxScale) {
        const u32 scale = __byte_perm(both_scales, 0, i % 2 == 0 ? 0x1010 : 0x3232);
        asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(scale));
      }
      fragments[step][i] = pair;
    }
  }
}

// The block scales of one stage, for the sums of a warp whose rows start at `p`. A warp's sums lie
// within one block of B's columns.
class BlockScales {
 public:
  DEVICE BlockScales(const GemmArguments& gemm, Tile tile, int p, int k_block) {
    if constexpr (kScale == kBlockScale) {
      const int n = min(kSwap ? tile.p + p : tile.q, gemm.n - 1);
      of_b_ = scale_at(gemm.scale_b, tile.batch, n / 128, k_block);
#pragma unroll
      for (int i = 0; i < kRowsOfA; ++i) {
        const int m =
            kSwap ? tile.q + fragment_column(i / 2 * 4 + i % 2) : tile.p + p + fragment_row(2 * i);
        of_a_[i] = scale_at(gemm.scale_a, tile.batch, min(m, gemm.m - 1), k_block);
      }
    }
  }

  DEVICE float of_a(int i) const {
    return kScale == kBlockScale ? of_a_[kSwap ? i / 4 * 2 + i % 2 : i / 2 % 2] : 1;
  }

  DEVICE float of_both(int i) const { return kScale == kBlockScale ? of_a(i) * of_b_ : 1; }

 private:
  static_assert(kScale != kBlockScale || (kTileK == 128 && kPromote && 128 % kTileQ == 0));
  static constexpr int kRowsOfA = kSwap ? kTileQ / 4 : 2;

  float of_a_[kRowsOfA];
  float of_b_;
};

}  // namespace gemmd::device
