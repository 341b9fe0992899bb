// The main loop that scales one stage's products while the tensor cores work on the next. It needs
// two sets of products beside the sums, so a warpgroup has one subtile, of at most 128 columns.

#include "kernel.cuh"
#include "promote.cuh"

namespace gemmd::device {

static_assert(kPromotedStages == 1 && kSubtiles == 1 && !kHasBiasGrad);

using Products = Accumulator[kSumsInSubtile];

// Returns the barrier at which to release the stage.
DEVICE Barrier queue_stage(Consumer& consumer, Products& products) {
  float unused_rows[4];
  const Barrier empty = consumer.ring.empty();
  consumer.ring.wait_until_full();
  fence_registers(products);
  wgmma_fence();
  consumer.multiply<false>(products, unused_rows, consumer.ring, 0, false);
  wgmma_commit();
  consumer.ring.advance();
  return empty;
}

// It ends with nothing in flight. The other warpgroup fills that gap.
template <int kStages>
DEVICE void multiply_run(Consumer& consumer, BlockScales& block_scales, int first, Sums& sums) {
  Products even;
  Products odd;
  Barrier empty = queue_stage(consumer, even);
#pragma unroll
  for (int i = 0; i < kStages; ++i) {
    const Barrier own = empty;
    block_scales.enter(first + i);
    const StageScales scales = block_scales.of(first + i, 0);
    if (i + 1 < kStages) {
      empty = queue_stage(consumer, i % 2 == 0 ? odd : even);
    }
    block_scales.look_ahead(first + i);
    if (i + 1 < kStages) {
      wgmma_wait<1>();
    } else {
      wgmma_wait<0>();
    }
    consumer.release(own);
    promote(sums.products[0], i % 2 == 0 ? even : odd, scales);
  }
}

template <bool kSumRows>
DEVICE void main_loop(Consumer& consumer, const Work& work, Sums& sums) {
  constexpr int kRun = BlockScales::kWindow;
  BlockScales scales(consumer, work);
  int stage = 0;
#pragma unroll 1
  for (; stage + kRun <= work.k_blocks; stage += kRun) {
    multiply_run<kRun>(consumer, scales, stage, sums);
  }
#pragma unroll 1
  for (; stage < work.k_blocks; ++stage) {
    multiply_run<1>(consumer, scales, stage, sums);
  }
}

}  // namespace gemmd::device
