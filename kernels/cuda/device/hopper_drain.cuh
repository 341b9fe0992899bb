#pragma once

// Finishes the tiles of a persistent block. Each warp rounds its sums into slots of its own, and
// the copy engine writes them out while the next tile is multiplied.

#include "epilogue.cuh"
#include "tiles.cuh"
#include "tma.cuh"

namespace gemmd::device {

class Drain {
 public:
  DEVICE Drain(const GemmArguments& gemm, const Schedule& schedule, const TensorMap& map,
               char* slots)
      : map_(map),
        slots_(slots),
        slot_count_(schedule.store_slots),
        by_tma_(schedule.tma_store),
        adds_in_place_(kMayAddInPlace && by_tma_ && gemm.beta == 1 && !gemm.scale_out) {}

  // Takes a warp's 16 rows of the tile, which start at its row `p`.
  DEVICE void store_rows(const float (&sums)[kTileQ / 2], Epilogue& epilogue, Tile tile, int p) {
#pragma unroll
    for (int q = 0; q < kTileQ; q += kChunkQ) {
      const Tile chunk = {tile.batch, tile.p + p, tile.q + q};
      float values[kChunkQ / 2];
      finish(values, sums + q / 2, epilogue, chunk);
      char* slot = next_slot();
      put(slot, values);
      if (by_tma_) {
        send(slot, chunk);
      } else {
        copy_out(slot, epilogue, chunk);
      }
    }
  }

  // Shared memory must outlive the stores that read it.
  DEVICE void wait() const { wait_for_store_reads<0>(); }

 private:
  // A chunk is 16 by kChunkQ sums. In a slot it lies as it will in the output.
  static constexpr int kRows = kSwap ? kChunkQ : 16;
  static constexpr int kColumns = kSwap ? 16 : kChunkQ;
  static constexpr int kPitchBytes = kColumns * kOutBytes;
  static_assert(kTileQ % kChunkQ == 0 && kRows * kPitchBytes <= kStoreSlotBytes);

  // With beta 1, adding an f32 in L2 rounds as adding it here would, and C need not be fetched.
  // Each element is added to once, so the result does not depend on timing.
  static constexpr bool kMayAddInPlace = kAccumulate && kOutType == kF32 &&
                                         kActivation == kIdentity && !kHasAmax &&
                                         !kHasPreActivation;

  // The copy engine's swizzle for rows of this length.
  static DEVICE int offset_of(int row, int column) {
    const int offset = row * kPitchBytes + column * kOutBytes;
    return offset ^ (offset >> 7 & (kPitchBytes / 16 - 1)) << 4;
  }

  static DEVICE int row_of(int i) { return kSwap ? fragment_column(i) : fragment_row(i); }
  static DEVICE int column_of(int i) { return kSwap ? fragment_row(i) : fragment_column(i); }

  DEVICE void finish(float (&values)[kChunkQ / 2], const float* sums, Epilogue& epilogue,
                     Tile chunk) const {
    Epilogue::Line rows[kChunkQ / 2];
    Epilogue::Line columns[kChunkQ / 2];
#pragma unroll
    for (int i = 0; i < kChunkQ / 2; ++i) {
      rows[i] = epilogue.row(chunk.m() + row_of(i));
      columns[i] = epilogue.column(chunk.n() + column_of(i));
      values[i] = 0;
    }
    if (kAccumulate && !adds_in_place_) {
#pragma unroll
      for (int i = 0; i < kChunkQ / 2; ++i) {
        values[i] = epilogue.earlier(chunk.m() + row_of(i), chunk.n() + column_of(i));
      }
    }
#pragma unroll
    for (int i = 0; i < kChunkQ / 2; ++i) {
      values[i] = epilogue.finish(sums[i], rows[i], columns[i], values[i], chunk.m() + row_of(i),
                                  chunk.n() + column_of(i));
    }
  }

  DEVICE char* next_slot() {
    if (slot_count_ == 4) {
      wait_for_store_reads<3>();
    } else if (slot_count_ == 2) {
      wait_for_store_reads<1>();
    } else {
      wait_for_store_reads<0>();
    }
    __syncwarp();
    return slots_ + (used_++ & (slot_count_ - 1)) * kStoreSlotBytes;
  }

  static DEVICE void put(char* slot, const float (&values)[kChunkQ / 2]) {
#pragma unroll
    for (int i = 0; i < kChunkQ / 2; i += 2) {
      char* address = slot + offset_of(row_of(i), column_of(i));
      if constexpr (kSwap) {
        store(kOutType, address, 0, values[i]);
        store(kOutType, slot + offset_of(row_of(i + 1), column_of(i + 1)), 0, values[i + 1]);
      } else {
        store_vector<kOutType, 2>(address, {values[i], values[i + 1]});
      }
    }
  }

  DEVICE void send(const char* slot, Tile chunk) const {
    fence_for_async_reads();
    __syncwarp();
    if (threadIdx.x % 32 == 0) {
      const Box box = {chunk.n(), chunk.m(), chunk.batch};
      if (adds_in_place_) {
        tma_add(map_, box, shared_address(slot));
      } else {
        tma_store(map_, box, shared_address(slot));
      }
    }
  }

  // For an output whose rows start anywhere: neighbouring lanes write neighbouring elements.
  static DEVICE void copy_out(const char* slot, const Epilogue& epilogue, Tile chunk) {
    constexpr int kLanesInRow = kColumns < 32 ? kColumns : 32;
    const int first_column = threadIdx.x % kLanesInRow;
    __syncwarp();
#pragma unroll 4
    for (int row = threadIdx.x % 32 / kLanesInRow; row < kRows; row += 32 / kLanesInRow) {
      char* to = epilogue.out_address(chunk.m() + row, chunk.n() + first_column);
#pragma unroll
      for (int column = 0; column < kColumns; column += kLanesInRow) {
        const u32 code = load_code(kOutBytes, slot + offset_of(row, first_column + column), 0);
        if (epilogue.covers(chunk.m() + row, chunk.n() + first_column + column)) {
          store_code(kOutBytes, to, column, code);
        }
      }
    }
  }

  const TensorMap& map_;
  char* slots_;
  int slot_count_;
  bool by_tma_;
  bool adds_in_place_;
  u32 used_ = 0;
};

}  // namespace gemmd::device
