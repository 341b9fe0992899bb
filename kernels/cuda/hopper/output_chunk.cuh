#pragma once

// A chunk is 16 by kChunkWidth of a warp's results. It leaves through a slot in shared memory,
// where it lies as it will in the output.

#include "shared_tile.cuh"
#include "tile_epilogue.cuh"
#include "tma.cuh"

namespace gemmd::device {

constexpr int kChunkRows = kSwap ? kChunkWidth : 16;
constexpr int kChunkColumns = kSwap ? 16 : kChunkWidth;
constexpr int kChunkValues = kChunkWidth / 2;  // For each thread.
constexpr int kSlotPitchBytes = kChunkColumns * kOutBytes;
constexpr int kSlotBytes = kChunkRows * kSlotPitchBytes;
static_assert(kTileRhs % kChunkWidth == 0 && kSlotPitchBytes <= 128 && kSlotBytes % 128 == 0,
              "TMA cannot store such a chunk");

// TMA expects a slot's rows to be swizzled.
DEVICE int slot_offset(int row, int column) {
  return swizzled<kSlotPitchBytes>(row * kSlotPitchBytes + column * kOutBytes);
}

// Where a thread's value `i` lies.
DEVICE int chunk_row(int i) { return kSwap ? fragment_column(i) : fragment_row(i); }
DEVICE int chunk_column(int i) { return kSwap ? fragment_row(i) : fragment_column(i); }
DEVICE int value_offset(int i) { return slot_offset(chunk_row(i), chunk_column(i)); }

// Stores 16 by 16 values of two bytes, from `first` along rhs on.
DEVICE void put_square(char* slot, const float* values, int first) {
  const int lane = threadIdx.x % 32;
  const int lhs_half = lane / 8 % 2 * 8;
  const int rhs_half = first + lane / 16 * 8;
  const int offset = kSwap ? slot_offset(rhs_half + lane % 8, lhs_half)
                           : slot_offset(lhs_half + lane % 8, rhs_half);
  const auto pair = [&](int i) { return encode_pair(kOutType, values[i], values[i + 1]); };
  store_matrices<kSwap>(shared_address(slot) + offset, {pair(0), pair(2), pair(4), pair(6)});
}

DEVICE void put_pairs(char* slot, const float (&values)[kChunkValues]) {
#pragma unroll
  for (int i = 0; i < kChunkValues; i += 2) {
    if constexpr (kSwap) {
      store(kOutType, slot + value_offset(i), 0, values[i]);
      store(kOutType, slot + value_offset(i + 1), 0, values[i + 1]);
    } else {
      store_vector<kOutType, 2>(slot + value_offset(i), {values[i], values[i + 1]});
    }
  }
}

DEVICE void put_chunk(char* slot, const float (&values)[kChunkValues]) {
  if (kOutBytes == 2 && kChunkWidth >= 16) {
#pragma unroll
    for (int first = 0; first < kChunkWidth; first += 16) {
      put_square(slot, values + first / 2, first);
    }
  } else {
    put_pairs(slot, values);
  }
}

// A chunk of the epilogue's addend, C or the residual, on its way from memory. Loads of a
// thread's own values would each touch eight lines, so it comes in units of 16 bytes and is sorted
// in a slot.
class AddendChunk {
 public:
  DEVICE void fetch(const TileEpilogue& epilogue, Tile chunk, bool whole_units) {
    const int n = chunk.n() + column();
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      const int m = chunk.m() + row_of(i);
      units_[i] = {};
      if (whole_units && row_of(i) < kChunkRows && epilogue.covers(m, n)) {
        units_[i] = *reinterpret_cast<const uint4*>(epilogue.address_in(epilogue.addend(), m, n));
      }
    }
#pragma unroll
    for (int i = 0; i < kUnits && !whole_units; ++i) {
      units_[i] = gather(epilogue, chunk.m() + row_of(i), n);
    }
  }

  DEVICE void sort(char* slot, float (&values)[kChunkValues]) const {
#pragma unroll
    for (int i = 0; i < kUnits; ++i) {
      if (row_of(i) < kChunkRows) {
        *reinterpret_cast<uint4*>(slot + slot_offset(row_of(i), column())) = units_[i];
      }
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kChunkValues; ++i) {
      if constexpr (kOutBytes == 2 && !kSwap) {
        const u32 pair = load_code(4, slot + value_offset(i & ~1), 0);
        values[i] = decode(kOutType, pair >> i % 2 * 16 & 0xFFFF);
      } else {
        values[i] = load(kOutType, slot + value_offset(i), 0);
      }
    }
    __syncwarp();
  }

 private:
  static constexpr int kUnitsInRow = kSlotPitchBytes / 16;
  static constexpr int kUnits = (kSlotBytes / 16 + 31) / 32;  // For each lane.

  static DEVICE int row_of(int i) { return (i * 32 + threadIdx.x % 32) / kUnitsInRow; }
  static DEVICE int column() { return threadIdx.x % kUnitsInRow * (16 / kOutBytes); }

  static DEVICE uint4 gather(const TileEpilogue& epilogue, int m, int n) {
    const char* from = epilogue.address_in(epilogue.addend(), m, n);
    u32 words[4] = {};
#pragma unroll
    for (int byte = 0; byte < 16; byte += kOutBytes) {
      const bool inside = epilogue.covers(m, n + byte / kOutBytes);
      words[byte / 4] |= (inside ? load_code(kOutBytes, from + byte, 0) : 0) << byte % 4 * 8;
    }
    return {words[0], words[1], words[2], words[3]};
  }

  uint4 units_[kUnits];
};

// Where a warp's rows go, for aligned ones that TMA does not write. Lane i holds those
// of lines i, i + 32 and so on.
class WarpRows {
 public:
  DEVICE WarpRows(const TileEpilogue& epilogue, int first_m) {
#pragma unroll
    for (int i = 0; i < kRuns; ++i) {
      rows_[i] = epilogue.own_row(first_m + i * 32 + threadIdx.x % 32);
    }
  }

  // The chunk starts at the warp's row `first`, and at column `n` of the output.
  DEVICE void copy_out(const char* slot, const Epilogue& epilogue, const View& view, int first,
                       int n) const {
    constexpr int kUnitsInRow = kSlotPitchBytes / 16;
    const int column = threadIdx.x % kUnitsInRow * (16 / kOutBytes);
    __syncwarp();
#pragma unroll
    for (int step = 0; step < kChunkRows; step += 32 / kUnitsInRow) {
      const int row = step + threadIdx.x % 32 / kUnitsInRow;
      const int m = __shfl_sync(0xFFFFFFFF, rows_[(first + step) / 32], (first + row) % 32);
      const uint4 unit =
          *reinterpret_cast<const uint4*>(slot + slot_offset(row % kChunkRows, column));
      if (row < kChunkRows && epilogue.covers(m, n + column)) {
        *reinterpret_cast<uint4*>(epilogue.address_in(view, m, n + column)) = unit;
      }
    }
  }

 private:
  static constexpr int kRuns = kSwap ? (kTileM + 31) / 32 : 1;
  int rows_[kRuns];
};

// For an output whose rows start anywhere. Eight lanes take a row, in aligned units of 16 bytes,
// of which the first starts in the chunk before. Only a run's two ends go element by element.
DEVICE void copy_out_realigned(const char* slot, const TileEpilogue& epilogue, Tile chunk,
                               uint4 (&carried)[kChunkRows / 4], bool first, bool last) {
  constexpr int kUnit = 16 / kOutBytes;
  const int lane = threadIdx.x % 8;
  __syncwarp();
#pragma unroll
  for (int i = 0; i < kChunkRows / 4; ++i) {
    const int row = threadIdx.x % 32 / 8 + i * 4;
    const auto unit = [&](int at) {
      return *reinterpret_cast<const uint4*>(slot + slot_offset(row, at % 8 * kUnit));
    };
    char* to = epilogue.address_in(epilogue.out(), chunk.m() + row, chunk.n());
    const u32 head_bytes = -reinterpret_cast<u64>(to) % 16;
    const uint4 before = unit(lane + 7);
    const uint4 aligned = bytes_from(lane == 0 ? carried[i] : before, unit(lane), head_bytes);
    carried[i] = before;
    const bool inside = epilogue.covers(chunk.m() + row, chunk.n());
    if (inside && (lane > 0 || !first)) {
      reinterpret_cast<uint4*>(to + head_bytes)[lane - 1] = aligned;
    }
#pragma unroll
    for (int j = 0; j < kUnit && (first || last); j += 8) {
      const bool in_head = (j + lane) * kOutBytes < head_bytes;
      const int column = j + lane + (in_head ? 0 : 7 * kUnit);
      if (inside && j + lane < kUnit && (in_head ? first : last)) {
        store_code(kOutBytes, to, column, load_code(kOutBytes, slot + slot_offset(row, column), 0));
      }
    }
  }
}

// For its last tiles, and narrow chunks: neighbouring lanes write neighbouring elements.
DEVICE void copy_out(const char* slot, const TileEpilogue& epilogue, const View& view, Tile chunk) {
  constexpr int kLanesInRow = kChunkColumns < 32 ? kChunkColumns : 32;
  const int first_column = threadIdx.x % kLanesInRow;
  __syncwarp();
#pragma unroll 2
  for (int row = threadIdx.x % 32 / kLanesInRow; row < kChunkRows; row += 32 / kLanesInRow) {
    char* to = epilogue.address_in(view, chunk.m() + row, chunk.n() + first_column);
#pragma unroll
    for (int column = 0; column < kChunkColumns; column += kLanesInRow) {
      const u32 code = load_code(kOutBytes, slot + slot_offset(row, first_column + column), 0);
      if (epilogue.covers(chunk.m() + row, chunk.n() + first_column + column)) {
        store_code(kOutBytes, to, column, code);
      }
    }
  }
}

}  // namespace gemmd::device
