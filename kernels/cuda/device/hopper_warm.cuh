#pragma once

// Between two kernels memory would lie idle for some microseconds. A block that has started early
// fills that gap by reading its first part of B into L2. L2 is coherent, so this is safe even while
// the previous kernel is still writing B.
//
// The reads wait for one another. Prefetches, which do not, would fill the memory system's queues,
// and the previous kernel's last loads and stores would then wait behind them.

#include "hopper_pipeline.cuh"

namespace gemmd::device {

DEVICE u32 touch_line(const char* address) {
  u32 byte;
  asm volatile("ld.global.L1::no_allocate.L2::128B.u8 %0, [%1];" : "=r"(byte) : "l"(address));
  return byte;
}

// One warp runs this, until `started` says that the block may load for itself.
DEVICE void warm_weights(const GemmArguments& gemm, const Schedule& schedule, const Place& place,
                         int skipped_stages, Barrier started) {
  constexpr int kBytes = bytes_of(kSwap ? kPType : kQType);
  constexpr bool kKMajor = kSwap ? kPIsKMajor : kQIsKMajor;
  constexpr int kLine = kRowBytes / kBytes;
  constexpr int kAtOnce = 4;  // For each lane: about what memory delivers in one round trip.
  constexpr int kRun = 2;     // Neighbouring lines of one row.
  const Tile tile = tile_at(schedule, cluster_index(), place.p, place.q);
  const int first_k = (place.first_k_block + skipped_stages) * kTileK;
  const int depth = min(schedule.warm_stages, place.k_blocks - skipped_stages) * kTileK;
  const int lines = depth * kTileN / kLine;
  const int tiles_m = (gemm.m + kTileM - 1) / kTileM;
  if (tile.m() >= gemm.m || tile.n() >= gemm.n) {
    return;
  }
  // The blocks that need the same part of B take turns.
  for (int first = tile.m() / kTileM * 32; first < lines && !started.has_ended(0);
       first += tiles_m * 32 * kAtOnce) {
    u32 any = 0;
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const u32 line =
          min(first + i * tiles_m * 32 + static_cast<int>(threadIdx.x % 32), lines - 1);
      constexpr int kAcross = (kTileN + kLine - 1) / kLine;
      const int n = kKMajor ? line / kRun % kTileN : line % kAcross * kLine;
      const int k = kKMajor ? (line / kRun / kTileN * kRun + line % kRun) * kLine : line / kAcross;
      const int own_n = min(tile.n() + n, gemm.n - 1);
      const int own_k = min(first_k + k, gemm.k - 1);
      const i64 index =
          index_in(gemm.b, tile.batch * kPlanes, kKMajor ? own_n : own_k, kKMajor ? own_k : own_n);
      any |= touch_line(gemm.b.data + index * kBytes);
    }
    // No byte is this large, but the test makes the warp wait for them all.
    if (any > 0xFF + (schedule.stages >> 16)) {
      return;
    }
  }
}

}  // namespace gemmd::device
