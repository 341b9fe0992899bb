#pragma once

// The portable kernels' ring of stages. Every thread both fetches and multiplies.

#include "portable_tile.cuh"

namespace gemmd::device {

using TileOfA = OperandTile<bytes_of(kInputType), kTileM, kAIsKMajor, kGrouping == kDispatch>;
using TileOfB = OperandTile<kWeightBits == 16 ? 2 : 1, kTileN, kBIsKMajor, false>;
using TileOfWeights = Choose<kUnpacks, CodeTile<kWeightBits>, TileOfB>;

// In a stage. Weight 1 is the gate.
constexpr int offset_of_weight(int weight) {
  return TileOfA::kBytes + weight * TileOfWeights::kBytes;
}

constexpr int kStageBytes = offset_of_weight(kWeights);

// A pass is one product of planes over one block of K. What lies outside an operand arrives as
// zeros.
class StageRing {
 public:
  DEVICE StageRing(const GemmArguments& gemm, const Members& members, Tile tile, int first_k_block,
                   int passes, u32 stages)
      : gemm_(gemm),
        members_(members),
        tile_(tile),
        first_k_block_(first_k_block),
        passes_(passes),
        stages_(stages) {}

  // Asks for the first stages' weights into L2, which it may do while the previous kernel runs.
  DEVICE void prefetch_weights() const {
#pragma unroll 1
    for (int pass = 0; pass < min(kStages - 1, passes_); ++pass) {
      for_each_chunk_of_weights(pass, [](u32 offset, const char* from, int bytes) {
        if (offset % 128 == 0 && bytes > 0) {
          prefetch_line(from);
        }
      });
    }
  }

  DEVICE void fill() const {
    for (int pass = 0; pass < kStages - 1; ++pass) {
      fetch(pass);
    }
  }

  // Waits for a pass, refills the stage of the one before it, and returns its own stage's offset.
  DEVICE int enter(int pass) const {
    asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
    __syncthreads();
    fetch(pass + kStages - 1);
    return pass % kStages * kStageBytes;
  }

 private:
  DEVICE int k_of(int pass) const { return (first_k_block_ + pass / kProducts) * kTileK; }
  DEVICE i64 first_plane() const { return i64{tile_.batch} * kPlanes; }

  template <class Move>
  DEVICE void for_each_chunk_of_weights(int pass, Move move) const {
    const Sibling b = sibling_of(gemm_, tile_.n());
    const Window window = {Members::matrix_of_b(first_plane()) + planes_of(pass % kProducts).rhs,
                           tile_.n() - b.first_column, b.end_column - b.first_column, k_of(pass),
                           members_.depth()};
#pragma unroll
    for (int w = 0; w < kWeights; ++w) {
      const View view = members_.terms_of(w == 0 ? b.weights : fused(gemm_).gate, 2);
      if (view.data) {
        TileOfWeights::for_each_chunk(view, window, members_,
                                      [&](u32 offset, const char* from, int bytes) {
                                        move(offset_of_weight(w) + offset, from, bytes);
                                      });
      }
    }
  }

  DEVICE void fetch(int pass) const {
    if (pass < passes_) {
      const u32 stage = stages_ + pass % kStages * kStageBytes;
      const auto copy = [=](u32 offset, const char* from, int bytes) {
        copy_async(stage + offset, from, bytes);
      };
      const Window window = {Members::matrix_of_a(first_plane()) + planes_of(pass % kProducts).lhs,
                             tile_.m(), members_.end_m(), k_of(pass), members_.depth()};
      if (gemm_.a.data) {
        TileOfA::for_each_chunk(members_.terms_of(gemm_.a, 2), window, members_, copy);
      }
      for_each_chunk_of_weights(pass, copy);
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  }

  const GemmArguments& gemm_;
  const Members& members_;
  Tile tile_;
  int first_k_block_;
  int passes_;
  u32 stages_;
};

}  // namespace gemmd::device
