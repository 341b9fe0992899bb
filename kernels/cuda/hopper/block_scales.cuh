#pragma once

// The block scales of a warp's sums. A load from memory takes longer than a stage's products, so
// they come four stages at a time, and that far ahead. Each lane holds one stage's scale of one in
// every eight lines, and hands it to the lanes that need it.

#include "consumer.cuh"

namespace gemmd::device {

static_assert(kScale != kBlockScale || (kTileK == 128 && kPromotedStages == 1),
              "a stage must lie within one block of scales");

// B has a scale for every 128 columns. A warp's columns lie within one such block, or else two.
constexpr int kBlocksOfB = kSwap || 128 % kTileRhs == 0 ? 1 : 2;
constexpr int kRowsInThread = kSwap ? kTileRhs / 4 : 2;

// One stage's, for one thread's sums in a subtile.
struct StageScales {
  float a[kRowsInThread];
  float b[kWeights][kBlocksOfB];
  int columns_in_first;  // Of B's blocks.

  DEVICE float of_a(int i) const {
    return kScale == kBlockScale ? a[kSwap ? i / 4 * 2 + i % 2 : i / 2 % 2] : 1;
  }

  DEVICE float of_both(int i) const {
    constexpr int kRun = kTileRhs & -kTileRhs;  // No block starts within so many columns.
    const int own = i % (kTileRhs / 2);
    const bool in_first = own / 4 * 8 / kRun * kRun < columns_in_first;
    const float* of_b = b[i / (kTileRhs / 2)];
    return kScale == kBlockScale ? of_a(own) * (in_first ? of_b[0] : of_b[kBlocksOfB - 1]) : 1;
  }
};

class BlockScales {
 public:
  static constexpr int kWindow = 4;

  DEVICE BlockScales(const Consumer& consumer, const Work& work)
      : consumer_(consumer), work_(work) {
    fetch(0);
  }

  // Call both for each of the work's stages in turn: the first before of(), and the second where
  // the tensor cores have work.
  DEVICE void enter(int stage) {
    if (kScale == kBlockScale && stage % kWindow == 0) {
      now_ = next_;
    }
  }

  DEVICE void look_ahead(int stage) {
    if (kScale == kBlockScale && stage % kWindow == 0 && stage + kWindow < work_.k_blocks) {
      fetch(stage + kWindow);
    }
  }

  DEVICE StageScales of(int stage, int subtile) const {
    StageScales scales = {};
    if constexpr (kScale == kBlockScale) {
      const auto share = [=](float held, int line) {
        return __shfl_sync(0xFFFFFFFF, held, line * kWindow + stage % kWindow);
      };
#pragma unroll
      for (int i = 0; i < kRowsInThread; ++i) {
        scales.a[i] = kSwap ? share(now_.a[0][i / 2], fragment_column(i % 2))
                            : share(now_.a[subtile][i], fragment_row(0));
      }
#pragma unroll
      for (int i = 0; i < kWeights * kBlocksOfB; ++i) {
        scales.b[i % kWeights][i / kWeights] =
            share(now_.b[i % kWeights], kSwap ? subtile : i / kWeights);
      }
      scales.columns_in_first = 128 - work_.tile.rhs % 128;
    }
    return scales;
  }

 private:
  static constexpr int kSetsOfA = kSwap ? 1 : kSubtiles;
  static constexpr int kHeldOfA = kSwap ? kTileRhs / 8 : 2;

  // B's lines are its blocks, or with swap the subtiles.
  struct Window {
    float a[kSetsOfA][kHeldOfA];
    float b[kWeights];
  };

  // The scales of one block along K. This is scale_at(), with its work shared among the lines.
  class Column {
   public:
    DEVICE Column(const View& view, u32 batch, u32 k_block)
        : view_(view),
          first_(reinterpret_cast<const float*>(view.data) + batch * view.batch_stride +
                 k_block * view.stride) {}

    DEVICE float at(u32 line) const { return view_.data ? first_[line * view_.pitch] : 1; }

   private:
    const View& view_;
    const float* first_;
  };

  DEVICE void fetch(int first_stage) {
    if constexpr (kScale == kBlockScale) {
      const GemmArguments& gemm = consumer_.gemm;
      const Tile tile = work_.tile;
      const Members members = members_of(gemm, work_);
      const int line = threadIdx.x % 32 / kWindow;
      const int stage = first_stage + threadIdx.x % kWindow;
      const u32 k_block = min(work_.first_k_block + stage, (gemm.k - 1) / 128);
      const Column of_a(gemm.scale_a, tile.batch, k_block);
#pragma unroll
      for (int i = 0; i < kSetsOfA * kHeldOfA; ++i) {
        const int first_m = kSwap ? tile.rhs : tile.lhs + consumer_.warp_row(i / kHeldOfA);
        const int m = min(first_m + i % kHeldOfA * 8 + line, members.end_m() - 1);
        next_.a[i / kHeldOfA][i % kHeldOfA] = of_a.at(members.a_row(m));
      }
      const int block = kSwap ? (tile.lhs + consumer_.warp_row(line % kSubtiles)) / 128
                              : tile.rhs / 128 + line % kBlocksOfB;
#pragma unroll
      for (int w = 0; w < kWeights; ++w) {
        next_.b[w] =
            Column(weight_scales(gemm, w), tile.batch, k_block).at(min(block, (gemm.n - 1) / 128));
      }
    }
  }

  const Consumer& consumer_;
  const Work& work_;
  Window now_;
  Window next_;
};

}  // namespace gemmd::device
