#pragma once

// The tile scheduler, which tells a block of any family its tiles and its share of their K. It is
// plain integer code, so the host's compiler reads it too. gpu/tiling.h makes its Schedule.

#include "arguments.h"

namespace gemmd::device {

// Where a tile starts. The tensor cores' left operand is A and their right one B, or the reverse
// where they are swapped.
template <bool kSwapped>
struct TileCorner {
  int batch;
  int lhs;
  int rhs;

  constexpr int m() const { return kSwapped ? rhs : lhs; }
  constexpr int n() const { return kSwapped ? lhs : rhs; }
};

// Which block is asking. A kernel may pass any type with these functions.
class BlockId {
 public:
  constexpr BlockId(unsigned rank, unsigned cluster, unsigned clusters)
      : rank_(rank), cluster_(cluster), clusters_(clusters) {}

  constexpr unsigned rank() const { return rank_; }  // Within its cluster.
  constexpr unsigned cluster() const { return cluster_; }
  constexpr unsigned clusters() const { return clusters_; }  // In the grid.
  static constexpr const Group* table(const GemmArguments& gemm) { return grouped(gemm).table; }

 private:
  unsigned rank_;
  unsigned cluster_;
  unsigned clusters_;
};

// Counts from 1. NVRTC lacks the other compilers' name for the instruction.
#ifdef __CUDACC_RTC__
inline int first_set_bit(int bits) { return __ffs(bits); }
#else
constexpr int first_set_bit(int bits) { return __builtin_ffs(bits); }
#endif

// A block's position in its cluster. Ranks run along lhs, then rhs, then the split of K.
struct ClusterPosition {
  int lhs = 0;
  int rhs = 0;
  int split = 0;
  unsigned same_lhs = 0;  // The blocks that need this one's part of lhs, as a mask of ranks.
  unsigned same_rhs = 0;

  template <class Block>
  constexpr ClusterPosition(const Schedule& schedule, const Block& block) {
    const int rank = block.rank();
    // Both sides of a cluster are powers of two.
    const int lhs_bits = first_set_bit(schedule.cluster_lhs) - 1;
    const int rhs_bits = first_set_bit(schedule.cluster_rhs) - 1;
    lhs = rank & (schedule.cluster_lhs - 1);
    rhs = rank >> lhs_bits & (schedule.cluster_rhs - 1);
    split = rank >> (lhs_bits + rhs_bits);
    same_rhs = ((1U << schedule.cluster_lhs) - 1) << (rank - lhs);
    // One bit in every cluster_lhs.
    const unsigned column = 0x011155FF >> 8 * lhs_bits & ((1U << (1 << (lhs_bits + rhs_bits))) - 1);
    same_lhs = column << (rank - (rhs << lhs_bits));
  }
};

// One of the weights whose products lie side by side in the output.
struct Sibling {
  int number;  // 0 for B itself.
  View weights;
  View bias;
  int first_column;
  int end_column;
};

// The one that has column `n` of the output. The last also has all that lies beyond.
template <int kCount>
constexpr Sibling sibling_at(const GemmArguments& gemm, int n) {
  if constexpr (kCount == 1) {
    return {0, gemm.b, gemm.bias, 0, gemm.n};
  } else {
    const FusedArguments& all = fused(gemm);
    if (n < all.b2_column) {
      return {0, gemm.b, gemm.bias, 0, all.b2_column};
    }
    if (kCount == 2 || n < all.b3_column) {
      return {1, all.b2, all.bias2, all.b2_column, all.b3_column};
    }
    return {2, all.b3, all.bias3, all.b3_column, gemm.n};
  }
}

// Shape has the tile's sizes as kLhs, kRhs and kK, and kSwapped, kHasSiblings and kGroups.
template <class Shape, class Block = BlockId>
class TileScheduler {
 public:
  // One tile, and this block's share of its K, in blocks of Shape::kK. The share may be empty. The
  // tile may lie outside the output, where a cluster hangs over the edge.
  struct Work {
    TileCorner<Shape::kSwapped> tile;
    int first_k_block;
    int k_blocks;
  };

  // The work of one block, in order. Each role in a kernel takes a walk of its own, and so they
  // agree without a word.
  class Walk {
   public:
    constexpr explicit Walk(const TileScheduler& scheduler)
        : scheduler_(scheduler), index_(scheduler.block_.cluster()) {}

    constexpr bool done() const { return index_ >= scheduler_.cluster_tiles(); }
    constexpr void advance() { index_ += scheduler_.block_.clusters(); }

    // It touches no memory, so it may be asked ahead of done(), and before the previous kernel
    // ends.
    constexpr Work work() const { return scheduler_.work_at(index_); }

   private:
    const TileScheduler& scheduler_;
    unsigned index_;
  };

  constexpr TileScheduler(const GemmArguments& gemm, const Schedule& schedule, Block block = {})
      : gemm_(gemm), schedule_(schedule), block_(block), position_(schedule, block) {
    const unsigned all_blocks = (gemm.k + (Shape::kK - 1U)) / Shape::kK;
    first_k_block_ = schedule.split_k.quotient(all_blocks * position_.split);
    k_blocks_ = schedule.split_k.quotient(all_blocks * (position_.split + 1)) - first_k_block_;
  }

  constexpr const ClusterPosition& position() const { return position_; }
  constexpr Walk walk() const { return Walk(*this); }

  // All that there is, in a grid with a cluster for every tile.
  constexpr Work first_work() const { return walk().work(); }

  // Moves a grouped problem's work to its place, and returns its group. The tiles along M are
  // numbered through all groups of rows, and a group of terms is never split. It reads the table
  // that the previous kernel writes, so that must have ended. That has one entry for every
  // 2^`entry_shift` tiles.
  constexpr Group enter_group(Work& work, int entry_shift = 0) const {
    if constexpr (Shape::kGroups == kUngrouped) {
      return {};
    } else if constexpr (Shape::kGroups == kSumGroups) {
      const Group group = Block::table(gemm_)[work.tile.batch];
      work.k_blocks = (group.end - group.first + (Shape::kK - 1)) / Shape::kK;
      return group;
    } else {
      int& m = Shape::kSwapped ? work.tile.rhs : work.tile.lhs;
      const Group group =
          Block::table(gemm_)[m / (Shape::kSwapped ? Shape::kRhs : Shape::kLhs) >> entry_shift];
      work.tile.batch = group.index;
      m = group.first;
      return group;
    }
  }

 private:
  template <class, class>
  friend class StreamKScheduler;
  template <class, class>
  friend class GroupScheduler;

  // With groups of rows, panels divide M on either side, so that the idle tiles come last.
  static constexpr bool kPanelsAlongRhs =
      Shape::kSwapped && Shape::kGroups != kUngrouped && Shape::kGroups != kSumGroups;

  constexpr unsigned cluster_tiles() const { return schedule_.order.matrix.value() * gemm_.batch; }

  // Clusters cover a matrix panel by panel, and cross the panels back and forth. So those that run
  // together read few distinct parts of A and B, and a panel starts with what the last left in L2.
  constexpr Work work_at(unsigned index) const {
    const TileOrder& order = schedule_.order;
    const unsigned batch = order.matrix.quotient(index);
    const unsigned panel = order.panel.quotient(order.matrix.remainder(index));
    const unsigned in_panel = order.panel.remainder(order.matrix.remainder(index));
    const Divisor height = panel < order.full_panels ? order.height : order.last_height;
    const unsigned down = panel * order.height.value() + height.remainder(in_panel);
    const unsigned step = height.quotient(in_panel);
    const unsigned width = kPanelsAlongRhs ? schedule_.clusters_lhs : schedule_.clusters_rhs;
    const unsigned across = panel % 2 == 0 ? step : width - 1 - step;
    const unsigned lhs = kPanelsAlongRhs ? across : down;
    const unsigned rhs = kPanelsAlongRhs ? down : across;
    return {{static_cast<int>(batch),
             start_of<Shape::kLhs, Shape::kSwapped>(lhs * schedule_.cluster_lhs + position_.lhs),
             start_of<Shape::kRhs, !Shape::kSwapped>(rhs * schedule_.cluster_rhs + position_.rhs)},
            first_k_block_,
            k_blocks_};
  }

  // Along N, each sibling starts a new tile.
  template <int kSize, bool kAlongN>
  constexpr int start_of(int tile) const {
    if constexpr (kAlongN && Shape::kHasSiblings) {
      const FusedArguments& all = fused(gemm_);
      const int first_of_b2 = (all.b2_column + kSize - 1) / kSize;
      const int first_of_b3 = first_of_b2 + (all.b3_column - all.b2_column + kSize - 1) / kSize;
      if (tile >= first_of_b3) {
        return all.b3_column + (tile - first_of_b3) * kSize;
      }
      if (tile >= first_of_b2) {
        return all.b2_column + (tile - first_of_b2) * kSize;
      }
    }
    return tile * kSize;
  }

  const GemmArguments& gemm_;
  const Schedule& schedule_;
  Block block_;
  ClusterPosition position_;
  int first_k_block_ = 0;
  int k_blocks_ = 0;
};

}  // namespace gemmd::device
