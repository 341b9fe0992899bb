// The main loop for sums that the tensor cores would not keep accurately, or that have block
// scales. It takes them out after every kPromotedStages, and adds them up in FP32.

#include "kernel.cuh"
#include "promote.cuh"

namespace gemmd::device {

static_assert(kPromotedStages == 1 || kPromotedStages == 2);

// Each subtile's share of kStages stages ends before the next begins. The other warpgroup fills the
// gap.
template <bool kSumRows, int kStages>
DEVICE void multiply_and_promote(Consumer& consumer, BlockScales& block_scales, int stage,
                                 Sums& sums) {
  Ring stages[2] = {consumer.ring, consumer.ring};
  stages[1].advance();
  StageScales scales[kSubtiles];
  block_scales.enter(stage);
#pragma unroll
  for (int subtile = 0; subtile < kSubtiles; ++subtile) {
    scales[subtile] = block_scales.of(stage, subtile);
  }
#pragma unroll
  for (int subtile = 0; subtile < kSubtiles; ++subtile) {
    Accumulator products[kSumsInSubtile];
    float rows[4];
    fence_registers(products);
#pragma unroll
    for (int i = 0; i < kStages; ++i) {
      if (subtile == 0) {
        stages[i].wait_until_full();
      }
      wgmma_fence();
      consumer.multiply<kSumRows>(products, rows, stages[i], subtile, i > 0);
      wgmma_commit();
    }
    if (subtile == 0) {
      block_scales.look_ahead(stage);
    }
    if (kStages == 2 && subtile == kSubtiles - 1) {
      wgmma_wait<1>();
      consumer.release(stages[0].empty());
    }
    wgmma_wait<0>();
    if (subtile == kSubtiles - 1) {
      consumer.release(stages[kStages - 1].empty());
    }
    promote(sums.products[subtile], products, scales[subtile]);
    if constexpr (kSumRows) {
      promote_rows(sums.rows[subtile], rows, scales[subtile]);
    }
  }
  consumer.ring = stages[kStages - 1];
  consumer.ring.advance();
}

template <bool kSumRows>
DEVICE void main_loop(Consumer& consumer, const Work& work, Sums& sums) {
  BlockScales scales(consumer, work);
  int i = work.k_blocks % kPromotedStages;
  if (i > 0) {
    multiply_and_promote<kSumRows, 1>(consumer, scales, 0, sums);
  }
  // In a loop of single stages, the compiler would wait for a window's scales as it asks for them.
  constexpr int kRun = BlockScales::kWindow;
#pragma unroll 1
  for (; kScale == kBlockScale && i + kRun <= work.k_blocks; i += kRun) {
#pragma unroll
    for (int j = 0; j < kRun; ++j) {
      multiply_and_promote<kSumRows, 1>(consumer, scales, i + j, sums);
    }
  }
  for (; i < work.k_blocks; i += kPromotedStages) {
    multiply_and_promote<kSumRows, kPromotedStages>(consumer, scales, i, sums);
  }
}

}  // namespace gemmd::device
