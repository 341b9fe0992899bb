#pragma once

// Finishes a block's tiles. Each warp rounds its sums into slots of its own, and
// the copy engine writes them out while the next tile is multiplied.

#include "epilogue.cuh"

#include "tma.cuh"

namespace gemmd::device {

// What the columns of a warp's sums contribute to the epilogue, spread over its lanes in pairs.
class SpreadLines {
 public:
  DEVICE SpreadLines(const Epilogue& epilogue, Tile tile) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int q = tile.q + i / 2 * 64 + threadIdx.x % 32 * 2 + i % 2;
      lines_[i] = kSwap ? epilogue.row(q) : epilogue.column(q);
    }
  }

  // The line of this thread's first or second column in the piece that starts at column `q`.
  DEVICE Epilogue::Line at(int q, int second) const {
    Epilogue::Line line = lines_[q / 64 * 2 + second];
    const int lane = q % 64 / 2 + threadIdx.x % 4;
    if constexpr (kScale == kRowScale) {
      line.scale = __shfl_sync(0xFFFFFFFF, line.scale, lane);
    }
    if constexpr (kHasBias && !kSwap) {
      line.bias_code = __shfl_sync(0xFFFFFFFF, line.bias_code, lane);
    }
    return line;
  }

 private:
  static constexpr int kCount = (kTileQ + 63) / 64 * 2;
  Epilogue::Line lines_[kCount];
};

// The same for a thread's two rows, in the 16 that start at `p`.
struct OwnLines {
  Epilogue::Line lines[2];

  DEVICE void fetch(const Epilogue& epilogue, int p) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int line = p + fragment_row(2 * i);
      lines[i] = kSwap ? epilogue.column(line) : epilogue.row(line);
    }
  }
};

class Drain {
 public:
  DEVICE Drain(const GemmArguments& gemm, const Schedule& schedule, const TensorMap& map,
               char* slots, int warp)
      : map_(map),

        slots_(slots + warp * schedule.store_slots * kSlotBytes),
        slot_count_(schedule.store_slots),
        by_tma_(schedule.tma_store),
        adds_in_place_(kMayAddInPlace && by_tma_ && gemm.beta == 1 && !gemm.scale_out) {}

  // Asks for what store_rows() will read of C, which would otherwise come from memory chunk by
  // chunk.
  DEVICE void prefetch_earlier(const Epilogue& epilogue, Tile tile, int p) const {
    constexpr int kLine = 128 / kOutBytes;
    constexpr int kLinesAcross = kSwap ? 1 : (kTileQ + kLine - 1) / kLine;
    const Tile strip = {tile.batch, tile.p + p, tile.q};
    for (int i = threadIdx.x % 32; reads_earlier() && i < (kSwap ? kTileQ : 16) * kLinesAcross;
         i += 32) {
      const int m = strip.m() + i / kLinesAcross;
      const int n = strip.n() + i % kLinesAcross * kLine;
      if (epilogue.covers(m, n)) {
        asm volatile("prefetch.global.L2 [%0];" ::"l"(epilogue.out_address(m, n)));
      }
    }
  }

  // Takes a warp's 16 rows of the tile, which start at its row `p`.
  DEVICE void store_rows(const float (&sums)[kTileQ / 2], Epilogue& epilogue, const OwnLines& own,
                         const SpreadLines& spread, Tile tile, int p) {
    uint4 carried[kRows / 4] = {};
#pragma unroll
    for (int q = 0; q < kTileQ; q += kChunkQ) {
      const Tile chunk = {tile.batch, tile.p + p, tile.q + q};
      float values[kChunkQ / 2];
      fetch_earlier(values, epilogue, chunk);
#pragma unroll
      for (int piece = 0; piece < kChunkQ / 8; ++piece) {
        const Epilogue::Line of_q[2] = {spread.at(q + piece * 8, 0), spread.at(q + piece * 8, 1)};
#pragma unroll
        for (int i = piece * 4; i < piece * 4 + 4; ++i) {
          const Epilogue::Line of_p = own.lines[i / 2 % 2];
          values[i] = epilogue.finish(sums[q / 2 + i], kSwap ? of_q[i % 2] : of_p,
                                      kSwap ? of_p : of_q[i % 2], values[i], chunk.m() + row_of(i),
                                      chunk.n() + column_of(i));
        }
      }
      char* slot = next_slot();
      put(slot, values);
      if (by_tma_) {
        send(slot, chunk);
      } else if (kPitchBytes == 128 && epilogue.covers(chunk.m(), tile.n() + kTileN - 1)) {
        copy_out_realigned(slot, epilogue, chunk, carried, q == 0, q + kChunkQ == kTileQ);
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
  static constexpr int kSlotBytes = kRows * kPitchBytes;
  static_assert(kTileQ % kChunkQ == 0 && kPitchBytes <= 128 && kSlotBytes % 128 == 0);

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

  DEVICE bool reads_earlier() const { return kAccumulate && !adds_in_place_; }

  // Every load is issued before any is used, and with no branch between them.
  DEVICE void fetch_earlier(float (&values)[kChunkQ / 2], const Epilogue& epilogue,
                            Tile chunk) const {
    u32 codes[kChunkQ / 2] = {};
    if (reads_earlier() && epilogue.covers(chunk.m() + kRows - 1, chunk.n() + kColumns - 1)) {
#pragma unroll
      for (int i = 0; i < kChunkQ / 2; ++i) {
        const char* row = epilogue.out_address(chunk.m() + row_of(i), chunk.n() + column_of(0));
        codes[i] = load_code(kOutBytes, row, kSwap ? i / 2 % 2 * 8 : i % 2 + i / 4 * 8);
      }
    } else if (reads_earlier()) {
#pragma unroll
      for (int i = 0; i < kChunkQ / 2; ++i) {
        codes[i] = epilogue.earlier_code(chunk.m() + row_of(i), chunk.n() + column_of(i));
      }
    }
#pragma unroll
    for (int i = 0; i < kChunkQ / 2; ++i) {
      values[i] = decode(kOutType, codes[i]);
    }
  }

  DEVICE char* next_slot() {
    if (slot_count_ == 8) {
      wait_for_store_reads<7>();
    } else if (slot_count_ == 4) {
      wait_for_store_reads<3>();
    } else if (slot_count_ == 2) {
      wait_for_store_reads<1>();
    } else {
      wait_for_store_reads<0>();
    }
    __syncwarp();
    return slots_ + (used_++ & (slot_count_ - 1)) * kSlotBytes;
  }

  // Stores 16 by 16 values of two bytes, from column `q` of the chunk on.
  static DEVICE void put_square(char* slot, const float* values, int q) {
    const int lane = threadIdx.x % 32;
    const int p_half = lane / 8 % 2 * 8;
    const int q_half = q + lane / 16 * 8;
    const int offset =
        kSwap ? offset_of(q_half + lane % 8, p_half) : offset_of(p_half + lane % 8, q_half);
    const auto pair = [&](int i) { return encode_pair(kOutType, values[i], values[i + 1]); };
    store_matrices<kSwap>(shared_address(slot) + offset, {pair(0), pair(2), pair(4), pair(6)});
  }

  static DEVICE void put(char* slot, const float (&values)[kChunkQ / 2]) {
    if (kOutBytes == 2 && kChunkQ >= 16) {
#pragma unroll
      for (int q = 0; q < kChunkQ; q += 16) {
        put_square(slot, values + q / 2, q);
      }
    } else {
      put_pairs(slot, values);
    }
  }

  static DEVICE void put_pairs(char* slot, const float (&values)[kChunkQ / 2]) {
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

  // For an output whose rows start anywhere. Eight lanes take a row, in aligned units of 16 bytes,
  // of which the first starts in the chunk before. Only a run's two ends go element by element.
  static DEVICE void copy_out_realigned(const char* slot, const Epilogue& epilogue, Tile chunk,
                                        uint4 (&carried)[kRows / 4], bool first, bool last) {
    constexpr int kUnit = 16 / kOutBytes;
    const int lane = threadIdx.x % 8;
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kRows / 4; ++i) {
      const int row = threadIdx.x % 32 / 8 + i * 4;
      const auto unit = [&](int at) {
        return *reinterpret_cast<const uint4*>(slot + offset_of(row, at % 8 * kUnit));
      };
      char* to = epilogue.out_address(chunk.m() + row, chunk.n());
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
          store_code(kOutBytes, to, column, load_code(kOutBytes, slot + offset_of(row, column), 0));
        }
      }
    }
  }

  // For its last tiles, and narrow chunks: neighbouring lanes write neighbouring elements.
  static DEVICE void copy_out(const char* slot, const Epilogue& epilogue, Tile chunk) {
    constexpr int kLanesInRow = kColumns < 32 ? kColumns : 32;
    const int first_column = threadIdx.x % kLanesInRow;
    __syncwarp();
#pragma unroll 2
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
