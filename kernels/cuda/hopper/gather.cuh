#pragma once

// A's producers where the problem has groups. TMA cannot pick rows, so whole warps copy them with
// cp.async, into the layout that TMA would have left. No proxy fence follows, though PTX asks for
// one: the barrier waits for the bytes, and a fence would wait for all other loads. CUTLASS's
// cp.async main loops for Hopper have none either.

#include "ring.cuh"

namespace gemmd::device {

// A whole producer warpgroup is there only to give its registers to the consumers.
constexpr bool kLendsRegisters = kThreads == 128 * (kConsumers + 1);

// Beside busy tensor cores a warp issues about one copy in 75 cycles, so a tall tile needs all the
// producers' warps. B's is the last to be drawn on.
constexpr int kProducerWarps = kThreads / 32 - 4 * kConsumers;
constexpr int kGatheringWarps = kTileM < 32 * kProducerWarps ? (kTileM + 31) / 32 : kProducerWarps;

// One warp's share of a tile's rows: runs of 32, which the warps take in turn. Lines past the
// group's end repeat a row or keep old bytes, which reach only sums that are never stored.
template <class OperandTile>
class RowGatherer {
 public:
  DEVICE RowGatherer(const GemmArguments& gemm, const Work& work, int warp)
      : gemm_(gemm), first_line_(32 * warp) {
    const Members members = members_of(gemm, work);
    const int first_m = work.tile.m() + first_line_;
    count_ = min(members.end_m() - work.tile.m(), kTileM) - first_line_;
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const int m = min(first_m + run * kRunStep + lane(), members.end_m() - 1);
      rows_[run] = count_ > 0 ? members.a_row(m) : 0;
    }
  }

  // In each turn, eight lanes take the 128 bytes of a row's span. Only without a test for each row
  // does a warp keep up with the tensor cores.
  DEVICE void load(int k_block, const Ring& ring) const {
    const int k = k_block * kTileK + lane() % 8 * (16 / kBytes);
    const u64 pitch_bytes = gemm_.a.pitch * kBytes;
    const bool is_usual = gemm_.k - k_block * kTileK >= kTileK && pitch_bytes >> 32 == 0;
    const char* from = gemm_.a.data + i64{kBytes} * k;
    asm volatile("" : "+l"(from));  // Or it would be worked out again for each row.
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const int count = min(count_ - run * kRunStep, 32);
      const u32 to = ring.address() + (first_line_ + run * kRunStep) * kRowBytes;
      if (is_usual && count > 8) {
        u32 rows[8];
#pragma unroll
        for (int turn = 0; turn < 8; ++turn) {
          rows[turn] = row_of(run, turn);
        }
#pragma unroll
        for (int turn = 0; turn < 8 && has_line(run, 4 * turn); ++turn) {
          load_row<true>(from + u64{rows[turn]} * static_cast<u32>(pitch_bytes), 0,
                         to + place_of(turn));
        }
      } else {
#pragma unroll 1
        for (int turn = 0; 4 * turn < count; ++turn) {
          load_row<false>(from + row_of(run, turn) * pitch_bytes, gemm_.k - k, to + place_of(turn));
        }
      }
    }
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(ring.full().address)
                 : "memory");
  }

 private:
  static_assert(OperandTile::kKMajor && OperandTile::kPitch == kRowBytes);
  static constexpr int kRunStep = 32 * kGatheringWarps;
  static constexpr int kRuns = (kTileM + kRunStep - 1) / kRunStep;
  static constexpr int kBytes = bytes_of(OperandTile::kType);

  static DEVICE int lane() { return threadIdx.x % 32; }

  // The tile's last run may be shorter than 32.
  DEVICE bool has_line(int run, int line) const {
    const int last = run * kRunStep + kRunStep - 32 + line;
    return last < kTileM || first_line_ + run * kRunStep + line < kTileM;
  }

  static DEVICE u32 place_of(int turn) {
    const int line = turn % 2 * 4 + lane() / 8;
    return turn / 2 * kSwizzlePeriodBytes + swizzled<kRowBytes>(line * kRowBytes + lane() % 8 * 16);
  }

  DEVICE u32 row_of(int run, int turn) const {
    return __shfl_sync(0xFFFFFFFF, rows_[run], 4 * turn + lane() / 8);
  }

  // What lies past K's end arrives as zeros.
  template <bool kIsWithinK>
  DEVICE void load_row(const char* from, int depth_left, u32 to) const {
#pragma unroll
    for (int plane = 0; plane < kPlanes; ++plane) {
#pragma unroll
      for (int depth = 0; depth < kTileK; depth += OperandTile::kSpanDepth) {
        const int bytes = kIsWithinK ? 16 : max(0, min(depth_left - depth, 16 / kBytes)) * kBytes;
        const char* own = from + kBytes * (plane * gemm_.a.batch_stride + depth);
        copy_async(to + OperandTile::offset(plane, depth), bytes > 0 ? own : gemm_.a.data, bytes);
      }
    }
  }

  const GemmArguments& gemm_;
  int first_line_;
  int count_;        // Of the tile's rows from that line on.
  u32 rows_[kRuns];  // Lane i has that of each run's line i.
};

// `warp` counts among those that gather. It first calls `load_b` for each stage.
template <class OperandTile, class LoadB>
DEVICE void gather_a(const GemmArguments& gemm, const Scheduler& scheduler, Ring ring, int warp,
                     LoadB load_b) {
  if constexpr (kGathers) {
    let_next_kernel_start();
    for (Walk walk = scheduler.walk(); !walk.done(); walk.advance()) {
      const Work work = walk.work();
      const RowGatherer<OperandTile> rows(gemm, work, kGatheringWarps > 1 ? warp : 0);
#pragma unroll 1
      for (int i = 0; i < work.k_blocks; ++i, ring.advance()) {
        ring.wait_until_empty();
        load_b(work, i, ring);
        rows.load(work.first_k_block + i, ring);
      }
    }
    asm volatile("cp.async.wait_all;" ::: "memory");
  }
}

}  // namespace gemmd::device
