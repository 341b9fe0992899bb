#pragma once

// The producer role: a thread that fills stages as they empty. One thread alone could not issue
// small stages as fast as they are multiplied, so A and B each have their own.

#include "loader.cuh"

namespace gemmd::device {

constexpr int kOtherWeights = kHasGate ? 1 : kSiblings - 1;
constexpr int kScaleMaps = kUnpacks ? 1 + kHasZeros : 0;  // For each weight.
constexpr int kOtherMaps = kOtherWeights + (1 + kOtherWeights) * kScaleMaps;

// The tensor maps among the kernel's parameters.
struct Maps {
  const TensorMap& a;
  const TensorMap& last_a;
  const TensorMap& b;
  const TensorMap& out;
  const LastBox& last_box;  // The box of last_a.
  const TensorMap* others;  // Of OtherWeights.
};

// Only those that this launch uses.
DEVICE void prefetch_maps(const GemmArguments& gemm, const Pipeline& pipeline, const Maps& maps) {
  prefetch_map(maps.b);
#pragma unroll
  for (int i = 0; i < kOtherMaps; ++i) {
    prefetch_map(maps.others[i]);
  }
  if constexpr (kGathers) {
    return;
  }
  if (maps.last_box.rows > 0) {
    prefetch_map(maps.last_a);
  }
  if (maps.last_box.rows < gemm.m) {
    prefetch_map(maps.a);
  }
  if (pipeline.tma_store) {
    prefetch_map(maps.out);
  }
}

// B's part of each stage. Each piece comes from the sibling that has it, and the gate beside it.
class WeightLoader {
 public:
  DEVICE WeightLoader(const GemmArguments& gemm, const Pipeline& pipeline, const Maps& maps,
                      const ClusterPosition& position, bool read_once)
      : gemm_(gemm),
        pipeline_(pipeline),
        maps_(maps),
        position_(position),
        read_once_(read_once),
        b_(loader_of<kSwap, kWeights>(maps.b, gemm.b, pipeline, position, read_once)) {}

  DEVICE void load(Tile tile, KBlock k_block, const Ring& ring) const {
    for_each_part(tile, [&](const auto& loader, auto slice, int weight, bool is_first) {
      slice.stage_bytes += kWeights * ScaleTile::kLoadedBytes;
      loader.load(slice, k_block, ring, is_first);
      if constexpr (kUnpacks) {
        loader.load_scales(maps_.others + kOtherWeights + weight * kScaleMaps, slice, k_block,
                           ring);
      }
    });
  }

  DEVICE void prefetch(Tile tile, KBlock k_block) const {
    for_each_part(tile, [&](const auto& loader, const auto& slice, int, bool) {
      loader.prefetch(slice, k_block);
    });
  }

 private:
  template <class Visit>
  DEVICE void for_each_part(Tile tile, Visit visit) const {
    if constexpr (kSiblings > 1) {
      const int first_n = b_.slice(tile.batch, tile.n()).first_line;
      const int rows = kSwap ? pipeline_.box_rows_lhs : pipeline_.box_rows_rhs;
      int row = 0;
#pragma unroll 1
      do {
        const Sibling own = sibling_of(gemm_, first_n + row);
        const TensorMap& map = own.number == 0 ? maps_.b : maps_.others[own.number - 1];
        const auto loader =
            loader_of<kSwap>(map, own.weights, pipeline_, position_, read_once_, row);
        visit(loader, loader.slice(tile.batch, tile.n() - own.first_column), own.number, row == 0);
        row += pipeline_.piece_rows;
      } while (!kUnpacks && row < rows);
    } else {
      visit(b_, b_.slice(tile.batch, tile.n()), 0, true);
    }
    if constexpr (kHasGate) {
      const auto gate = loader_of<kSwap, kWeights, kWeights - 1>(maps_.others[0], fused(gemm_).gate,
                                                                 pipeline_, position_, read_once_);
      visit(gate, gate.slice(tile.batch, tile.n()), 1, false);
    }
  }

  const GemmArguments& gemm_;
  const Pipeline& pipeline_;
  const Maps& maps_;
  const ClusterPosition& position_;
  bool read_once_;
  decltype(loader_of<kSwap, kWeights>(maps_.b, gemm_.b, pipeline_, position_, false)) b_;
};

// A constant B may fill stages before the previous kernel has ended.
DEVICE int early_stages(const Pipeline& pipeline, const Work& work) {
  return pipeline.constant_b ? min(pipeline.stages, work.k_blocks) : 0;
}

DEVICE int first_unrequested_stage(const Pipeline& pipeline, const Work& work) {
  return min(early_stages(pipeline, work) + pipeline.prefetch_stages, work.k_blocks);
}

// A's producer asks for a tile's part of C during its last stages, a warp tile at a time. Any
// earlier, and the operands that stream through L2 would push it out again.
class PrefetchOfC {
 public:
  DEVICE PrefetchOfC(const TensorMap& map, Tile tile, bool wanted)
      : map_(map), tile_(tile), warp_tile_(wanted ? 0 : kWarpTiles) {}

  DEVICE void advance(int stages_left) {
    for (; kAccumulate && warp_tile_ < kWarpTiles &&
           (kWarpTiles - warp_tile_) * kStagesEach >= stages_left;
         ++warp_tile_) {
#pragma unroll
      for (int column = 0; column < kTileRhs; column += kChunkWidth) {
        const Tile chunk = {tile_.batch, tile_.lhs + warp_tile_ * 16, tile_.rhs + column};
        tma_prefetch(map_, {chunk.n(), chunk.m(), chunk.batch}, l2_policy(false));
      }
    }
  }

 private:
  static constexpr int kWarpTiles = kTileLhs / 16;
  static constexpr int kStagesEach = kWarpTiles <= 8 ? 2 : 1;

  const TensorMap& map_;
  Tile tile_;
  int warp_tile_;
};

template <class OperandTile>
DEVICE void produce_a(const Scheduler& scheduler, const Pipeline& pipeline,
                      const Loader<OperandTile>& a, const Maps& maps, Ring ring, Barrier started) {
  Walk walk = scheduler.walk();
  Work work = walk.work();
  wait_for_previous_kernel();
  started.arrive();
  // Not before the wait: the next kernel may then count on all that came before this one.
  let_next_kernel_start();
  while (!walk.done()) {
    const Tile tile = work.tile;
    PrefetchOfC c(maps.out, tile, pipeline.tma_store && scheduler.position().split == 0);
    const auto slice = a.slice(tile.batch, tile.m(), maps.last_box, maps.last_a);
#pragma unroll 1
    for (int i = 0; i < work.k_blocks; ++i, ring.advance()) {
      ring.wait_until_empty();
      a.load(slice, {work, i}, ring, true);
      c.advance(work.k_blocks - i);
    }
    walk.advance();
    work = walk.work();
  }
}

DEVICE void produce_b(const Scheduler& scheduler, const Pipeline& pipeline, const WeightLoader& b,
                      Ring ring, Barrier started) {
  Walk walk = scheduler.walk();
  Work work = walk.work();

  // Keep memory busy, but only until the previous kernel has ended: A's loads queue behind these.
  int loaded = 0;
#pragma unroll 1
  for (int i = 0;
       !kIsGrouped && i < first_unrequested_stage(pipeline, work) && !started.has_ended(0); ++i) {
    if (i < early_stages(pipeline, work)) {
      b.load(work.tile, {work, loaded++}, ring);
      ring.advance();
    } else {
      b.prefetch(work.tile, {work, i});
    }
  }
  wait_for_previous_kernel();

  while (!walk.done()) {
#pragma unroll 1
    for (int i = loaded; i < work.k_blocks; ++i, ring.advance()) {
      ring.wait_until_empty();
      b.load(work.tile, {work, i}, ring);
    }
    loaded = 0;
    walk.advance();
    work = walk.work();
  }
}

}  // namespace gemmd::device
