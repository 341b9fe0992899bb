#pragma once

// Widening: FP8 or int8 weights become 16-bit in registers, with their MX scales multiplied in.

#include "shared_tile.cuh"

namespace gemmd::device {

// The MX scales of a warp's 16 weights. They come a window of 32 blocks at a time, and one window
// ahead, since they come from memory. The four lanes that share two weights each hold a quarter.
class MxScales {
 public:
  DEVICE void start(const GemmArguments& gemm, int batch, int n, int k_block) {
    fetch(gemm, batch, n, k_block * kBlocksInStage / kWindow * kWindow);
  }

  // Call it for each stage in turn, before at().
  DEVICE void enter(const GemmArguments& gemm, int batch, int n, int k_block, bool is_first) {
    const int block = k_block * kBlocksInStage;
    first_ = block % kWindow;
    if (kScale == kMxScale && (is_first || first_ == 0)) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        words_[i] = next_words_[i];
      }
      fetch(gemm, batch, n, block - first_ + kWindow);
    }
  }

  // The scales at depth `k` as bf16: the upper row's in the low half, the lower row's in the high.
  DEVICE u32 at(int k) const {
    const int word = first_ / 4 + k / 128;
    const u32 upper = __shfl_sync(0xFFFFFFFF, word < 4 ? words_[0] : words_[1], word, 4);
    const u32 lower = __shfl_sync(0xFFFFFFFF, word < 4 ? words_[2] : words_[3], word, 4);
    const int byte = (kBlocksInStage < 4 ? first_ % 4 : 0) + k / 32 % 4;
    return e8m0_values(__byte_perm(upper, lower, 0x0400 + 0x0101 * byte) & 0x00FF00FF);
  }

 private:
  static constexpr int kBlocksInStage = kTileK / 32;
  static constexpr int kWindow = 32;

  DEVICE void fetch(const GemmArguments& gemm, int batch, int n, int window_block) {
    const View& view = gemm.scale_b;
    const int last_block = (gemm.k - 1) / 32;
#pragma unroll
    for (int i = 0; i < 4 && kScale == kMxScale && window_block <= last_block; ++i) {
      const int line = min(n + fragment_row(i / 2 * 2), gemm.n - 1);
      const int block = window_block + i % 2 * 16 + threadIdx.x % 4 * 4;
      const char* codes = view.data + index_in(view, batch, line, block);
      if (view.data && view.stride == 1 && block + 3 <= last_block &&
          reinterpret_cast<u64>(codes) % 4 == 0) {
        asm volatile("ld.global.L2::128B.u32 %0, [%1];" : "=r"(next_words_[i]) : "l"(codes));
      } else {
        next_words_[i] = 0;
#pragma unroll 1
        for (int j = 0; j < 4; ++j) {
          next_words_[i] |= mx_code_at(view, batch, line, min(block + j, last_block)) << 8 * j;
        }
      }
    }
  }

  u32 words_[4] = {};  // Two for each row.
  u32 next_words_[4] = {};
  int first_ = 0;  // The stage's first block, within the window.
};

// A warp's 16 weights over a part of a stage, as wgmma takes them from registers. A stage has two
// or more such parts, so that one is widened while another is multiplied.
struct RegisterTile {
  static constexpr int kSteps = kTileK == 64 ? 2 : 4;  // One for each instruction.
  static constexpr int kDepth = 16 * kSteps;

  u32 fragments[kSteps][4];

  // Reads the lines from `first_line` on, at depth `k` of the stage, and gives them rhs's type.
  template <class Weights>
  DEVICE void widen(const char* stage, int first_line, int k, const MxScales& scales) {
    static_assert(Weights::kSpanDepth % kDepth == 0, "a register tile lies within one span");
    u32 both_scales = 0;
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (kScale == kMxScale && step % 2 == 0) {
        both_scales = scales.at(k + step * 16);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const u16 codes = Weights::fragment_pair(stage, first_line, k, step, i);
        u32 pair = Weights::kType == kInt8 ? int8_values(codes) : fp8_values(Weights::kType, codes);
        if constexpr (kScale == kMxScale) {
          const u32 scale = __byte_perm(both_scales, 0, i % 2 == 0 ? 0x1010 : 0x3232);
          asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(scale));
        }
        fragments[step][i] = pair;
      }
    }
  }
};

}  // namespace gemmd::device
