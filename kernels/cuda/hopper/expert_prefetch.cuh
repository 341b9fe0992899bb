#pragma once

// A block learns its expert from the routing step, and memory would lie idle until that has ended.
// With few choices it guesses instead, and brings that expert's first stages into L2. The ids may
// still be on their way then, but a wrong guess changes no result.

#include "producer.cuh"

namespace gemmd::device {

// The expert of a tile along M, if each that was chosen has one tile. It is -1 past the last.
DEVICE int guess_expert(const GroupedArguments& gemm, int slot) {
  constexpr u32 kNone = ~0U;
  u32 ids[kMostGuessedChoices / 32];
#pragma unroll
  for (int i = 0; i < kMostGuessedChoices / 32; ++i) {
    const int choice = i * 32 + threadIdx.x % 32;
    // Not through L1, where an id that came too early would stay for others to find.
    ids[i] = choice < gemm.m ? __ldcg(gemm.id_words + choice * gemm.words_in_id) : kNone;
  }
  u32 expert = kNone;
#pragma unroll 1
  for (int i = 0; i <= slot && (i == 0 || expert != kNone); ++i) {
    u32 least = kNone;
#pragma unroll
    for (const u32 id : ids) {
      least = i == 0 || id > expert ? min(least, id) : least;
    }
    expert = ~__reduce_max_sync(0xFFFFFFFF, ~least);
  }
  return expert < gemm.groups ? static_cast<int>(expert) : -1;
}

// A whole warp calls this.
template <class AnyScheduler>
DEVICE void prefetch_likely_expert(const GemmArguments& gemm, const AnyScheduler& scheduler,
                                   const Pipeline& pipeline, const Maps& maps) {
  if constexpr (kGrouping == kDispatch) {
    if (gemm.m > kMostGuessedChoices || grouped(gemm).id_words == nullptr) {
      return;
    }
    Work work = {scheduler.first_work_of_any_group(), {}};
    work.tile.batch = guess_expert(grouped(gemm), work.tile.m() / kTileM);
    if (work.tile.batch >= 0 && elect_one()) {
      const WeightLoader b(gemm, pipeline, maps, scheduler.position(), false);
#pragma unroll 1
      for (int i = 0; i < min(pipeline.prefetch_stages, work.k_blocks); ++i) {
        b.prefetch(work.tile, {work, i});
      }
    }
  }
}

}  // namespace gemmd::device
