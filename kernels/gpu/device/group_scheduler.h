#pragma once

#include "scheduler.h"

namespace gemmd::device {

// Stands in for a TileScheduler where blocks take tile after tile of a grouped problem. It passes
// over the tiles that this routing leaves with no rows. The previous kernel must have ended.
template <class Shape, class Block = BlockId>
class GroupScheduler {
  using Tiles = TileScheduler<Shape, Block>;

 public:
  struct Work : Tiles::Work {
    Group group;
  };

  class Walk {
   public:
    constexpr explicit Walk(const Tiles& tiles) : tiles_(tiles), walk_(tiles) { find_work(); }

    constexpr bool done() const { return walk_.done(); }
    constexpr Work work() const { return work_; }

    constexpr void advance() {
      walk_.advance();
      find_work();
    }

   private:
    constexpr void find_work() {
      for (; !walk_.done(); walk_.advance()) {
        static_cast<typename Tiles::Work&>(work_) = walk_.work();
        work_.group = tiles_.enter_group(work_, sharer_bits());
        if constexpr (Shape::kGroups == kSumGroups) {
          return;
        } else if (work_.group.first < work_.group.end) {
          take_share();
          return;
        }
      }
    }

    constexpr int sharer_bits() const {
      const Schedule& schedule = tiles_.schedule_;
      return first_set_bit(Shape::kSwapped ? schedule.cluster_rhs : schedule.cluster_lhs) - 1;
    }

    // The blocks of a cluster have one entry of the table, and so the same weights. They divide its
    // rows evenly, in the units that the tensor cores take. The last shares may be empty.
    constexpr void take_share() {
      constexpr int kRows = Shape::kSwapped ? Shape::kRhs : Shape::kLhs;
      constexpr int kUnit = Shape::kSwapped ? 8 : 64;
      const int all = work_.group.end - work_.group.first;
      const int even = (((all - 1) >> sharer_bits()) / kUnit + 1) * kUnit;
      const int share = even < kRows ? even : kRows;
      int& m = Shape::kSwapped ? work_.tile.rhs : work_.tile.lhs;
      m += share * (Shape::kSwapped ? tiles_.position().rhs : tiles_.position().lhs);
      work_.group.end = work_.group.end - m < share ? work_.group.end : m + share;
    }

    const Tiles& tiles_;
    typename Tiles::Walk walk_;
    Work work_ = {};
  };

  constexpr GroupScheduler(const GemmArguments& gemm, const Schedule& schedule, Block block = {})
      : tiles_(gemm, schedule, block) {}

  constexpr const ClusterPosition& position() const { return tiles_.position(); }
  constexpr Walk walk() const { return Walk(tiles_); }
  constexpr Work first_work() const { return walk().work(); }

 private:
  Tiles tiles_;
};

}  // namespace gemmd::device
