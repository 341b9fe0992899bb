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
        work_.group = tiles_.enter_group(work_);
        if (Shape::kGroups == kSumGroups || work_.group.first < work_.group.end) {
          return;
        }
      }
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
