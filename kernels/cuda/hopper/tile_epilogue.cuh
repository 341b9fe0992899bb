#pragma once

#include "epilogue.cuh"
#include "ring.cuh"

namespace gemmd::device {

// The epilogue for one tile of a group. Its rows count in the sorted order, and this finds each
// one's place in the output.
class GroupEpilogue : public Epilogue {
 public:
  DEVICE GroupEpilogue(const GemmArguments& gemm, int batch, Members members)
      : Epilogue(gemm, batch, gemm.n), members_(members), rows_(gemm.m) {}

  DEVICE bool covers(int m, int n) const { return Epilogue::covers(own_row(m), n); }
  DEVICE char* address_in(const View& view, int m, int n) const {
    return Epilogue::address_in(view, own_row(m), n);
  }
  DEVICE Line row(int m) const { return Epilogue::row(own_row(m)); }

  DEVICE void keep(Inputs in, int m, int n) const { Epilogue::keep(in, own_row(m), n); }

  DEVICE float finish(Inputs in, float addend, int m, int n) {
    return Epilogue::finish(in, addend, own_row(m), n);
  }

  // A row past the group's end lies outside the output.
  DEVICE int own_row(int m) const { return has_row(m) ? members_.out_row(m) : rows_; }
  DEVICE bool has_row(int m) const { return m < members_.end_m(); }

 private:
  Members members_;
  int rows_;
};

using TileEpilogue = Choose<kHasRowGroups, GroupEpilogue, Epilogue>;

DEVICE auto epilogue_of(const GemmArguments& gemm, const Work& work) {
  if constexpr (kHasRowGroups) {
    return GroupEpilogue(gemm, work.tile.batch, members_of(gemm, work));
  } else {
    return Epilogue(gemm, work.tile.batch, gemm.n);
  }
}

}  // namespace gemmd::device
