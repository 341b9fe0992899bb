// The main loop for FP8 or int8 weights beside 16-bit activations. The weights are lhs, which wgmma
// can take from registers, and are widened on their way there.

#include "kernel.cuh"
#include "promote.cuh"
#include "widen.cuh"

namespace gemmd::device {

static_assert(kSwap && !kHasBiasGrad && !kHasGate);
constexpr bool kPromotes = kPromotedStages > 0;

// Queues a subtile's share of the current stage. Two register tiles take turns, so one may be
// written once all but the last have been multiplied.
DEVICE void widen_and_multiply(const Consumer& consumer, float (&products)[kSumsInSubtile],
                               RegisterTile (&weights)[2], int subtile, const MxScales& scales,
                               bool releases, Barrier previous) {
  const Descriptor<RhsTile> rhs(consumer.ring.address());
#pragma unroll
  for (int turn = 0; turn < kTileK / RegisterTile::kDepth; ++turn) {
    const int k = turn * RegisterTile::kDepth;
    wgmma_wait<1>();
    if (turn == 1 && releases) {
      consumer.release(previous);
    }
    weights[turn % 2].widen<LhsTile>(consumer.shared + consumer.ring.offset(),
                                     consumer.warp_row(subtile), k, scales);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < RegisterTile::kSteps; ++step) {
      wgmma(products, weights[turn % 2].fragments[step], rhs.at(0, k + step * 16),
            !kPromotes || turn > 0 || step > 0);
    }
    wgmma_commit();
  }
}

template <bool kSumRows>
DEVICE void main_loop(Consumer& consumer, const Work& work, Sums& sums) {
  const GemmArguments& gemm = consumer.gemm;
  const Tile tile = work.tile;
  MxScales mx[kSubtiles];
#pragma unroll
  for (int subtile = 0; subtile < kSubtiles; ++subtile) {
    mx[subtile].start(gemm, tile.batch, tile.lhs + consumer.warp_row(subtile), work.first_k_block);
  }
  BlockScales block_scales(consumer, work);
  RegisterTile weights[2];
  float products[kSumsInSubtile];
  Barrier previous = {};
  sums.fence<false>();
  for (int i = 0; i < work.k_blocks; ++i) {
    const int k_block = work.first_k_block + i;
    block_scales.enter(i);
    block_scales.look_ahead(i);
#pragma unroll
    for (int subtile = 0; subtile < kSubtiles; ++subtile) {
      mx[subtile].enter(gemm, tile.batch, tile.lhs + consumer.warp_row(subtile), k_block, i == 0);
      if (subtile == 0) {
        consumer.ring.wait_until_full();
      }
      widen_and_multiply(consumer, kPromotes ? products : sums.products[subtile], weights, subtile,
                         mx[subtile], subtile == 0 && i > 0, previous);
      if constexpr (kPromotes) {
        const StageScales scales = block_scales.of(i, subtile);
        wgmma_wait<0>();
        promote(sums.products[subtile], products, scales);
      }
    }
    previous = consumer.ring.empty();
    consumer.ring.advance();
  }
  consumer.finish_in_flight<false>(sums, work, previous);
}

}  // namespace gemmd::device
