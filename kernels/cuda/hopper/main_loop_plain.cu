// The main loop for sums that stay with the tensor cores from the first stage to the last. Each
// stage is queued before the one before it ends, so that they never wait.

#include "kernel.cuh"

namespace gemmd::device {

template <bool kSumRows, int kWidth>
DEVICE void accumulate(Consumer& consumer, const Work& work, SumsOf<Accumulator>& sums) {
  Ring& ring = consumer.ring;
  Barrier previous = {};
  sums.fence<kSumRows>();
  for (int i = 0; i < work.k_blocks; ++i) {
    ring.wait_until_full();
    wgmma_fence();
#pragma unroll
    for (int subtile = 0; subtile < kSubtiles; ++subtile) {
      consumer.multiply<kSumRows, kWidth>(sums.products[subtile], sums.rows[subtile], ring, subtile,
                                          true);
    }
    wgmma_commit();
    wgmma_wait<1>();
    if (i > 0) {
      consumer.release(previous);
    }
    previous = ring.empty();
    ring.advance();
  }
  consumer.finish_in_flight<kSumRows>(sums, work, previous);
}

// Where the tokens are rhs, a group's last tile may have few.
template <bool kSumRows, int kWidth = kWidthStep>
DEVICE void accumulate_narrowest(Consumer& consumer, const Work& work, SumsOf<Accumulator>& sums) {
  if constexpr (kWidth >= kLinesOfRhs) {
    accumulate<kSumRows, kLinesOfRhs>(consumer, work, sums);
  } else if (group_of(work).end - work.tile.m() <= kWidth) {
    accumulate<kSumRows, kWidth>(consumer, work, sums);
  } else {
    accumulate_narrowest<kSumRows, kWidth + kWidthStep>(consumer, work, sums);
  }
}

template <bool kSumRows>
DEVICE void main_loop(Consumer& consumer, const Work& work, Sums& sums) {
#if WGMMA_INTEGERS
  SumsOf<int> exact = {};
  accumulate_narrowest<kSumRows>(consumer, work, exact);
#pragma unroll
  for (int i = 0; i < kSubtiles * kSumsInSubtile; ++i) {
    sums.products[i % kSubtiles][i / kSubtiles] = exact.products[i % kSubtiles][i / kSubtiles];
  }
#else
  accumulate_narrowest<kSumRows>(consumer, work, sums);
#endif
}

}  // namespace gemmd::device
