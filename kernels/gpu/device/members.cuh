#pragma once

// Which rows and terms a tile has. Without groups, this comes to the whole of M and of K.

#include "tiles.cuh"

namespace gemmd::device {

constexpr bool kHasRowGroups = kGrouping == kRowGroups || kGrouping == kDispatch;

DEVICE const int* order_of(const GemmArguments& gemm) {
  return kGrouping == kDispatch ? grouped(gemm).order : nullptr;
}

class Members {
 public:
  DEVICE Members(const GemmArguments& gemm, Group group) : Members(gemm, group, order_of(gemm)) {}
  DEVICE Members(const GemmArguments& gemm, Group group, const int* order)
      : gemm_(gemm), group_(group), order_(order) {}

  // A launch has tiles enough for any routing, so some are left with no rows.
  DEVICE bool is_idle() const { return kHasRowGroups && group_.first == group_.end; }

  // A tile's rows run from its corner to here at most. They count in the sorted order.
  DEVICE int end_m() const { return kHasRowGroups ? group_.end : gemm_.m; }

  // For one of those. If `ids` changed while they were sorted, the order may hold anything.
  DEVICE int out_row(int m) const {
    return kGrouping == kDispatch ? min(static_cast<u32>(order_[m]), gemm_.m - 1U) : m;
  }
  DEVICE int a_row(int m) const { return out_row(m) / kChoicesPerRow; }

  // Which matrix of each input goes with a tile's own.
  static DEVICE i64 matrix_of_a(i64 own) { return kGrouping == kUngrouped ? own : 0; }
  static DEVICE i64 matrix_of_b(i64 own) { return kGrouping == kSumGroups ? 0 : own; }

  DEVICE int depth() const { return kGrouping == kSumGroups ? group_.end - group_.first : gemm_.k; }

  // An input from the first of those terms on.
  DEVICE decltype(auto) terms_of(const View& input, int element_bytes) const {
    if constexpr (kGrouping == kSumGroups) {
      View own = input;
      own.data += input.data ? group_.first * input.pitch * element_bytes : 0;
      return own;
    } else {
      return input;
    }
  }

 private:
  const GemmArguments& gemm_;
  Group group_;
  const int* order_;
};

}  // namespace gemmd::device
