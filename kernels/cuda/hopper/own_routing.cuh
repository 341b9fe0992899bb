#pragma once

// With few choices no routing kernel runs, and each block sorts them for itself into a
// BlockRouting. It does so while the previous kernel ends, to bring its expert's first stages into
// L2, and again only if that kernel has changed the ids.

#include "producer.cuh"

namespace gemmd::device {

// Lane i has the experts of choices i, i + 32 and so on.
class Choices {
 public:
  DEVICE explicit Choices(const GroupedArguments& gemm) : count_(gemm.m) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const u32* words = gemm.id_words + min(choice(i), count_ - 1) * gemm.words_in_id;
      // Not through L1, where an id that came too early would stay for others to find.
      const u32 low = __ldcg(words);
      const u32 high = gemm.words_in_id > 1 ? __ldcg(words + 1) : 0;
      experts_[i] = choice(i) < count_ && high == 0 && low < gemm.groups ? low : kNone;
    }
  }

  DEVICE bool differ_from(const Choices& others) const {
    u32 changed = 0;
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      changed |= experts_[i] ^ others.experts_[i];
    }
    return __reduce_max_sync(0xFFFFFFFF, changed) != 0;
  }

  // A choice's place is the count of those that come before it.
  DEVICE void sort(BlockRouting& routing) const {
    int places[kEach] = {};
    int earlier_alike[kEach] = {};
    int ends[kEach] = {};
#pragma unroll
    for (int run = 0; run < kEach; ++run) {
#pragma unroll 4
      for (int other = 32 * run; other < min(count_, 32 * run + 32); ++other) {
        const u32 expert = __shfl_sync(0xFFFFFFFF, experts_[run], other % 32);
#pragma unroll
        for (int i = 0; i < kEach; ++i) {
          places[i] += expert < experts_[i];
          earlier_alike[i] += expert == experts_[i] && other < choice(i);
          ends[i] += expert <= experts_[i];
        }
      }
    }
    u64 own_starts = 0;  // A bit for each place at which a tile starts.
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      places[i] += earlier_alike[i];
      own_starts |= u64{experts_[i] != kNone && earlier_alike[i] % kTileM == 0} << places[i] % 64;
      routing.table[choice(i)] = {};
    }
    const u64 starts = u64{__reduce_or_sync(0xFFFFFFFF, static_cast<u32>(own_starts >> 32))} << 32 |
                       __reduce_or_sync(0xFFFFFFFF, static_cast<u32>(own_starts));
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      if (experts_[i] != kNone) {
        routing.order[places[i]] = choice(i);
        if (earlier_alike[i] % kTileM == 0) {
          const int slot = __popcll(starts & ((u64{1} << places[i]) - 1));
          routing.table[slot] = {static_cast<int>(experts_[i]), places[i], ends[i]};
        }
      }
    }
    __syncwarp();
  }

 private:
  static_assert(kMostChoicesOfBlock == 64);
  static constexpr int kEach = kMostChoicesOfBlock / 32;
  static constexpr u32 kNone = ~0U;

  static DEVICE int choice(int i) { return 32 * i + threadIdx.x % 32; }

  int count_;
  u32 experts_[kEach];
};

// A whole warp calls this.
DEVICE void route_own_block(const GemmArguments& gemm, const Scheduler& scheduler,
                            const Pipeline& pipeline, const Maps& maps) {
  const Choices likely(grouped(gemm));
  likely.sort(block_routing());
  if (const Walk walk = scheduler.walk(); !walk.done() && elect_one()) {
    const Work work = walk.work();
    const WeightLoader b(gemm, pipeline, maps, scheduler.position(), false);
#pragma unroll 1
    for (int i = 0; i < min(pipeline.prefetch_stages, work.k_blocks); ++i) {
      b.prefetch(work.tile, {work, i});
    }
  }
  __syncwarp();
  wait_for_previous_kernel();
  if (const Choices certain(grouped(gemm)); certain.differ_from(likely)) {
    certain.sort(block_routing());
  }
}

}  // namespace gemmd::device
