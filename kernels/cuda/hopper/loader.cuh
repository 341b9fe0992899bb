#pragma once

// Turns an operand's part of a stage into requests to TMA.

#include "ring.cuh"
#include "tma.cuh"

namespace gemmd::device {

// One stage's part of K. With groups of terms, it counts from the first of its group's.
struct KBlock {
  DEVICE KBlock(const Work& work, int stage)
      : index(work.first_k_block + stage), terms(group_of(work)) {}

  int index;
  Group terms;
};

// Fetches one operand. Blocks that need the same tile each fetch a slice of it for them all,
// as far as it divides. A tile that holds kParts operands, one after the other, has a loader for
// each.
template <class OperandTile, int kParts = 1, int kPart = 0>
class Loader {
 public:
  DEVICE Loader(const TensorMap& map, const View& view, u32 sharers, int slice_row, bool read_once)
      : map_(map),
        policy_(l2_policy(read_once)),
        sharers_(sharers),
        slice_row_(slice_row),
        matrix_step_(view.batch_stride == 0 ? 0 : planes_in(OperandTile::kType)) {}

  // What this block fetches of one tile, and what all the sharers' slices come to in each stage.
  struct Slice {
    const TensorMap& map;
    int batch;
    int first_line;
    u32 stage_bytes;
  };

  DEVICE Slice slice(int batch, int line) const {
    return {map_, batch, line + (OperandTile::kKMajor ? slice_row_ : 0), OperandTile::kBytes};
  }

  // A slice that lies wholly outside repeats the last box. If it fetched nothing, a block could get
  // a whole ring ahead of the others in its cluster.
  DEVICE Slice slice(int batch, int line, const LastBox& last, const TensorMap& last_map) const {
    if constexpr (!OperandTile::kKMajor) {
      return slice(batch, line);
    }
    const u32 whole_lines = max(0, min(last.first_row - line, OperandTile::kLines));
    const u32 last_boxes =
        (OperandTile::kLines - whole_lines) * last.boxes_in_tile / OperandTile::kLines;
    return {line + slice_row_ < last.first_row ? map_ : last_map, batch,
            min(line + slice_row_, last.first_row),
            (whole_lines + last_boxes * last.rows) * (OperandTile::kBytes / OperandTile::kLines)};
  }

  // The first of an operand's loads for a stage tells its barrier of them all.
  DEVICE void load(const Slice& slice, KBlock k_block, const Ring& ring, bool is_first) const {
    if (is_first) {
      ring.full().arrive_expecting(slice.stage_bytes);
    }
    if ((sharers_ & sharers_ - 1) == 0) {
      for_each_box(slice, k_block, [&](Box box, int offset) {
        tma_load(slice.map, box, ring.address() + offset, ring.full(), policy_);
      });
    } else {
      for_each_box(slice, k_block, [&](Box box, int offset) {
        tma_multicast(slice.map, box, ring.address() + offset, ring.full(), policy_, sharers_);
      });
    }
  }

  // For a packed weight, whose zeros' map follows that of its scales. The next stages need the rest
  // of these lines of L2.
  DEVICE void load_scales(const TensorMap* maps, const Slice& slice, KBlock k_block,
                          const Ring& ring) const {
    const int group = ScaleTile::group_at(k_block.index * kTileK);
    const auto load_section = [&](const TensorMap& map, int bytes, int offset) {
      const Box box = {group * 4 * bytes, slice.first_line / 16, slice.batch * matrix_step_};
      tma_load(map, box, ring.address() + offset_of_scales(kPart) + offset, ring.full(),
               l2_policy(false));
    };
    load_section(maps[0], ScaleTile::kScaleBytes, 0);
    if constexpr (kHasZeros) {
      load_section(maps[1], 1, ScaleTile::kZerosOffset);
    }
  }

  DEVICE void prefetch(const Slice& slice, KBlock k_block) const {
    for_each_box(slice, k_block, [&](Box box, int) { tma_prefetch(slice.map, box, policy_); });
  }

 private:
  static constexpr int kLines = OperandTile::kLines / kParts;

  template <class Visit>
  DEVICE void for_each_box(const Slice& slice, KBlock k_block, Visit visit) const {
    if (slice_row_ >= (OperandTile::kKMajor ? kLines : 64)) {
      return;
    }
#pragma unroll
    for (int plane = 0; plane < planes_in(OperandTile::kType); ++plane) {
#pragma unroll
      for (int depth = 0; depth < kTileK; depth += OperandTile::kSpanDepth) {
        const int k = k_block.index * kTileK + depth;
        const int matrix = slice.batch * matrix_step_ + plane;
        const int offset =
            OperandTile::offset(plane, depth) + (kPart * kLines + slice_row_) * OperandTile::kPitch;
        if constexpr (OperandTile::kKMajor) {
          visit(Box{OperandTile::map_column(k), OperandTile::map_row(slice.first_line), matrix},
                offset);
        } else {
          // For groups of terms, matrix `r` of the map is the 64 terms from `r` on. So a box that
          // starts above it has zeros, and then the terms that are left, but none of the next
          // group.
          constexpr bool kOfTerms = kGrouping == kSumGroups;
          const int term = k_block.terms.first + k;
          const int row = kOfTerms ? min(k_block.terms.end - term - 64, 0) : k;
#pragma unroll
          for (int square = 0; square < kLines / 64; ++square) {
            visit(Box{slice.first_line + square * 64, row + slice_row_, kOfTerms ? term : matrix},
                  offset + square * kSquareBytes);
          }
        }
      }
    }
  }

  const TensorMap& map_;
  u64 policy_;
  u32 sharers_;
  int slice_row_;
  int matrix_step_;
};

template <bool kIsLhs, int kParts = 1, int kPart = 0>
DEVICE auto loader_of(const TensorMap& map, const View& view, const Pipeline& pipeline,
                      const ClusterPosition& position, bool read_once, int first_row = 0) {
  if constexpr (kIsLhs) {
    return Loader<LhsTile, kParts, kPart>(
        map, view, position.same_lhs, position.rhs * pipeline.box_rows_lhs + first_row, read_once);
  } else {
    return Loader<RhsTile, kParts, kPart>(
        map, view, position.same_rhs, position.lhs * pipeline.box_rows_rhs + first_row, read_once);
  }
}

}  // namespace gemmd::device
