#pragma once

// The consumer role: a warpgroup that multiplies stages as they fill. Every main loop is written
// with what is here.

#include "ring.cuh"
#include "wgmma.cuh"

namespace gemmd::device {

// A subtile is the 64 rows of the tile that one wgmma covers.
constexpr int kSubtiles = kTileLhs / 64 / kConsumersOfTile;  // For each warpgroup.
constexpr int kSumsInSubtile = kWeights * kTileRhs / 2;      // For each thread.
static_assert(kSubtiles * 64 * kConsumersOfTile == kTileLhs, "each consumer takes whole subtiles");

// One thread's accumulators.
template <class Sum>
struct SumsOf {
  Sum products[kSubtiles][kSumsInSubtile];
  float rows[kSubtiles][4];  // For the bias gradient: A times a tile of ones.

  template <bool kSumRows>
  DEVICE void fence() {
#pragma unroll
    for (int subtile = 0; subtile < kSubtiles; ++subtile) {
      fence_registers(products[subtile]);
      if constexpr (kSumRows) {
        fence_registers(rows[subtile]);
      }
    }
  }
};

using Sums = SumsOf<float>;

// One instruction covers B and its gate where they are rhs. As lhs, each has its own.
DEVICE auto& instruction_sums(Accumulator (&products)[kSumsInSubtile], int instruction) {
  return reinterpret_cast<Accumulator(&)[kLinesOfRhs / 2]>(products[instruction * kLinesOfRhs / 2]);
}

struct Consumer {
  const GemmArguments& gemm;
  const char* const shared;
  Ring ring;  // At the next stage to multiply. It carries on from one tile to the next.
  const int warp;
  const bool feeds_us;  // Whether the block whose rank is this lane's number writes to our stages.
  u32 turn = 0;         // Under ping-pong, how many of the block's tiles it has come to.

  DEVICE Consumer(const GemmArguments& gemm, const ClusterPosition& position, const char* shared,
                  int stages, int warp)
      : gemm(gemm),
        shared(shared),
        ring(kept_address(shared), stages),
        warp(warp),
        feeds_us((position.same_lhs | position.same_rhs) >> threadIdx.x % 32 & 1) {}

  // Where a subtile starts within the tile, and this warp's 16 rows of it.
  DEVICE int subtile_row(int subtile) const {
    return ((kPingPong ? 0 : warp / 4 * kSubtiles) + subtile) * 64;
  }
  DEVICE int warp_row(int subtile) const { return subtile_row(subtile) + warp % 4 * 16; }

  // Queues a subtile's share of a stage, which replaces the sums unless `add` is set. Lhs is a
  // parameter so that a loop that never calls this may have a tile that wgmma cannot read.
  template <bool kSumRows, int kWidth = kLinesOfRhs, class Lhs = LhsTile>
  DEVICE void multiply(Accumulator (&products)[kSumsInSubtile], float (&rows)[4], const Ring& stage,
                       int subtile, bool add) const {
    const Descriptor<Lhs> lhs(stage.address() + subtile_row(subtile) * Lhs::kPitch);
    const Descriptor<Lhs> gate(stage.address() + (kTileLhs + subtile_row(subtile)) * Lhs::kPitch);
    const Descriptor<RhsTile> rhs(stage.address());
    const Descriptor<OnesTile> ones(shared_address(shared) + kOnesOffset);
#pragma unroll
    for (int product = 0; product < kProducts; ++product) {
      const PlanePair planes = planes_of(product);
#pragma unroll
      for (int k = 0; k < kTileK; k += kWgmmaDepth) {
        const auto lhs_step = lhs.at(planes.lhs, k);
        const bool adds = add || product > 0 || k > 0;
        wgmma<kWidth>(instruction_sums(products, 0), lhs_step, rhs.at(planes.rhs, k), adds);
        if constexpr (kHasGate && kSwap) {
          wgmma<kWidth>(instruction_sums(products, 1), gate.at(planes.lhs, k),
                        rhs.at(planes.rhs, k), adds);
        }
        if (kSumRows && planes.rhs == 0) {
          wgmma_narrow(rows, lhs_step, ones, add || planes.lhs < kPlanes - 1 || k > 0);
        }
      }
    }
  }

  // Hands a stage back to the producers of all blocks that write to it.
  DEVICE void release(Barrier empty) const {
    if (feeds_us) {
      empty.arrive_in_block(threadIdx.x % 32);
    }
  }

  // A group's last tile may have rows only for the first warpgroup, which then has the tensor cores
  // to itself.
  DEVICE bool has_no_rows(const Work& work) const {
    return kHasRowGroups && !kSwap && kConsumersOfTile > 1 &&
           work.tile.m() + subtile_row(0) >= group_of(work).end;
  }

  DEVICE void pass_over(const Work& work) {
#pragma unroll 1
    for (int i = 0; i < work.k_blocks; ++i, ring.advance()) {
      ring.wait_until_full();
      __syncwarp();  // No lane may fall a whole ring behind.
      release(ring.empty());
    }
  }

  // Under ping-pong the consumers take the tiles in turn, so that one's epilogue hides behind the
  // other's products. This passes over a tile of the other's.
  DEVICE bool leaves(const Work& work) {
    if (!kPingPong || turn++ % 2 == warp / 4) {
      return false;
    }
    ring.skip(work.k_blocks);
    return true;
  }

  // A stage's barrier tells only two phases apart, so a consumer may not wait at one far ahead.
  DEVICE void wait_for_turn() const {
    if constexpr (kPingPong) {
      turn_barrier(shared_address(shared), warp / 4).wait(turn / 2 % 2 ^ 1);
    }
  }

  // Ends a loop that releases each stage only once the next is queued.
  template <bool kSumRows>
  DEVICE void finish_in_flight(SumsOf<Accumulator>& sums, const Work& work,
                               Barrier last_stage) const {
    if constexpr (kPingPong) {
      __syncwarp();
      if (elect_one()) {
        turn_barrier(shared_address(shared), 1 - warp / 4).arrive();
      }
    }
    wgmma_wait<0>();
    sums.fence<kSumRows>();
    if (work.k_blocks > 0) {
      release(last_stage);
    }
  }
};

// Adds the work's share of K to `sums`, and with kSumRows A's rows too. It takes each of those
// stages from the ring and releases it, and leaves no wgmma in flight. A kernel's .cu file defines
// it.
template <bool kSumRows>
DEVICE void main_loop(Consumer& consumer, const Work& work, Sums& sums);

}  // namespace gemmd::device
