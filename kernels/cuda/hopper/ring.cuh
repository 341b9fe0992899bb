#pragma once

// The ring of shared-memory stages between the Hopper kernel's producers and its consumers.

#include "group_scheduler.h"
#include "members.cuh"
#include "shared_tile.cuh"
#include "stream_k_scheduler.h"
#include "synchronize.cuh"

namespace gemmd::device {

DEVICE char* shared_memory() {
  extern __shared__ __align__(1024) char shared[];
  return shared;
}

// Shared memory starts with two barriers for each stage.
DEVICE Barrier full_barrier(u32 base, u32 stage) { return {base + stage * 16}; }
DEVICE Barrier empty_barrier(u32 base, u32 stage) { return {base + stage * 16 + 8}; }

// After the stages' barriers come those that are used once: for the start, and for split_k.cuh.
constexpr int kStartedOffset = kMaxStages * 16;
constexpr int kArrivedOffset = kStartedOffset + 8;
constexpr int kSingleUseBarriers = 1 + kTileLhs / 16 / 2;
constexpr int kTurnsOffset = kStartedOffset + 8 * kSingleUseBarriers;
constexpr int kOnesOffset = kHopperHeaderBytes / 2;
static_assert(kTurnsOffset + 8 * kConsumers <= kOnesOffset &&
                  kOnesOffset + OnesTile::kBytes <= kHopperHeaderBytes,
              "the header's parts overlap");

// Under ping-pong, a phase of this ends when the consumer may start on its next tile.
DEVICE Barrier turn_barrier(u32 base, u32 consumer) { return {base + kTurnsOffset + consumer * 8}; }

constexpr int kConsumersOfTile = kPingPong ? 1 : kConsumers;

// What GroupedArguments would point to, where a block routes for itself. It takes the place of the
// ones, which no problem with groups of rows has.
struct BlockRouting {
  Group table[kMostChoicesOfBlock];
  int order[kMostChoicesOfBlock];
};
static_assert(kOnesOffset + sizeof(BlockRouting) <= kHopperHeaderBytes);

DEVICE BlockRouting& block_routing() {
  return *reinterpret_cast<BlockRouting*>(shared_memory() + kOnesOffset);
}

DEVICE bool routes_itself(const GemmArguments& gemm) {
  return kGrouping == kDispatch && grouped(gemm).table == nullptr;
}

// Which block this is, for the scheduler. Each role reads what it needs where it needs it.
struct ThisBlock {
  DEVICE u32 rank() const { return rank_in_cluster(); }
  DEVICE u32 cluster() const { return cluster_index(); }
  DEVICE u32 clusters() const { return cluster_count(); }

  static DEVICE const Group* table(const GemmArguments& gemm) {
    return routes_itself(gemm) ? block_routing().table : grouped(gemm).table;
  }
};

// With groups of rows, warps gather A's rows, and the output's are scattered. TMA brings only B.
constexpr bool kGathers = kHasRowGroups;
constexpr bool kIsGrouped = kGrouping != kUngrouped;
static_assert(!kIsGrouped || !kStreamK);

struct StageShape : TileShape<kTileK> {
  static constexpr bool kHasSiblings = false;  // A tile may span them; see WeightLoader.
};

using Scheduler = Choose<kIsGrouped, GroupScheduler<StageShape, ThisBlock>,
                         Choose<kStreamK != 0, StreamKScheduler<StageShape, ThisBlock>,
                                TileScheduler<StageShape, ThisBlock>>>;
using Walk = Scheduler::Walk;
using Work = Scheduler::Work;

template <class AnyWork>
DEVICE Group group_of(const AnyWork& work) {
  if constexpr (kIsGrouped) {
    return work.group;
  } else {
    return {};
  }
}

DEVICE Members members_of(const GemmArguments& gemm, const Work& work) {
  return {gemm, group_of(work), routes_itself(gemm) ? block_routing().order : order_of(gemm)};
}

// The compiler would otherwise read this from a special register again for every stage.
DEVICE u32 kept_address(const char* shared) {
  return __shfl_sync(0xFFFFFFFF, shared_address(shared), 0);
}

// One role's position in the ring. A stage's `full` barrier ends a phase when its bytes have come,
// and its `empty` barrier when every consumer that shares its loads has released it.
class Ring {
 public:
  DEVICE Ring(u32 shared_base, int stages) : base_(shared_base), stages_(stages) {}

  DEVICE Barrier full() const { return full_barrier(base_, stage_); }
  DEVICE Barrier empty() const { return empty_barrier(base_, stage_); }
  DEVICE u32 offset() const { return kHopperHeaderBytes + stage_ * kStageBytes; }
  DEVICE u32 address() const { return base_ + offset(); }
  DEVICE void wait_until_empty() const { empty().wait(phase_ ^ 1); }
  DEVICE void wait_until_full() const { full().wait(phase_); }

  DEVICE void advance() {
    if (++stage_ == stages_) {
      stage_ = 0;
      phase_ ^= 1;
    }
  }

  DEVICE void skip(u32 stages) {
    phase_ ^= (stage_ + stages) / stages_ % 2;
    stage_ = (stage_ + stages) % stages_;
  }

 private:
  u32 base_;
  u32 stages_;
  u32 stage_ = 0;
  u32 phase_ = 0;
};

}  // namespace gemmd::device
