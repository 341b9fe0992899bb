#pragma once

// Finishes a block's tiles. Each warp rounds its sums into slots of its own, and TMA writes them
// out while the next tile is multiplied.

#include "output_chunk.cuh"

namespace gemmd::device {

// What the columns of a warp's sums contribute to the epilogue, spread over its lanes in pairs.
class RhsScalesAndBias {
 public:
  DEVICE RhsScalesAndBias(const TileEpilogue& epilogue, Tile tile) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int column = tile.rhs + i / 2 * 64 + threadIdx.x % 32 * 2 + i % 2;
      lines_[i] = kSwap ? epilogue.row(column) : epilogue.column(column);
    }
  }

  // The line of this thread's first or second column in the piece that starts at `column`.
  DEVICE Epilogue::Line at(int column, int second) const {
    Epilogue::Line line = lines_[column / 64 * 2 + second];
    const int lane = column % 64 / 2 + threadIdx.x % 4;
    if constexpr (kScale == kRowScale) {
      line.scale = __shfl_sync(0xFFFFFFFF, line.scale, lane);
    }
    if constexpr (kHasBias && !kSwap) {
      line.bias_code = __shfl_sync(0xFFFFFFFF, line.bias_code, lane);
    }
    if constexpr (kHasGate && kScale == kRowScale && !kSwap) {
      line.gate_scale = __shfl_sync(0xFFFFFFFF, line.gate_scale, lane);
    }
    if constexpr (kHasGateBias && !kSwap) {
      line.gate_bias_code = __shfl_sync(0xFFFFFFFF, line.gate_bias_code, lane);
    }
    return line;
  }

 private:
  static constexpr int kCount = (kTileRhs + 63) / 64 * 2;
  Epilogue::Line lines_[kCount];
};

// The same for a thread's two rows, in the 16 that start at `row`.
struct LhsScalesAndBias {
  Epilogue::Line lines[2];

  DEVICE void fetch(const TileEpilogue& epilogue, int row) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int line = row + fragment_row(2 * i);
      lines[i] = kSwap ? epilogue.column(line) : epilogue.row(line);
    }
  }
};

class OutputWriter {
 public:
  DEVICE OutputWriter(const GemmArguments& gemm, const Pipeline& pipeline, const TensorMap& map,
                      char* slots, int warp)
      : map_(map),
        slots_(slots + warp * pipeline.store_slots * kSlotBytes),
        slot_count_(pipeline.store_slots),
        by_tma_(pipeline.tma_store),
        adds_in_place_(kMayAddInPlace && by_tma_ && gemm.beta == 1 && !gemm.scale_out) {}

  // Asks for what store_rows() will read of the addend, unless TMA does.
  DEVICE void prefetch_addend(const TileEpilogue& epilogue, Tile tile, int row) const {
    constexpr int kLine = 128 / kOutBytes;
    constexpr int kLinesAcross = kSwap ? 1 : (kTileRhs + kLine - 1) / kLine;
    const Tile warp_tile = {tile.batch, tile.lhs + row, tile.rhs};
    for (int i = threadIdx.x % 32; (kAddendIsResidual || (kAccumulate && !by_tma_)) &&
                                   i < (kSwap ? kTileRhs : 16) * kLinesAcross;
         i += 32) {
      const int m = warp_tile.m() + i / kLinesAcross;
      const int n = warp_tile.n() + i % kLinesAcross * kLine;
      if (epilogue.covers(m, n)) {
        prefetch_line(epilogue.address_in(epilogue.addend(), m, n));
      }
    }
  }

  // Takes a warp's 16 rows of the tile, which start at `row` within it.
  DEVICE void store_rows(const float (&sums)[kWeights * kTileRhs / 2], TileEpilogue& epilogue,
                         const LhsScalesAndBias& by_row, const RhsScalesAndBias& by_column,
                         Tile tile, int row) {
    const auto chunk_at = [&](int c) {
      return Tile{tile.batch, tile.lhs + row, tile.rhs + c * kChunkWidth};
    };
    const bool reads_addend = kHasAddend && !adds_in_place_;
    const bool whole_units = by_tma_ && (!kAddendIsResidual || is_aligned(epilogue.addend()));
    AddendChunk ahead[kChunksAhead];
#pragma unroll
    for (int c = 0; c < kChunksAhead && reads_addend; ++c) {
      ahead[c].fetch(epilogue, chunk_at(c), whole_units);
    }
    const WarpRows rows(epilogue, chunk_at(0).m());
    uint4 carried[kChunkRows / 4] = {};
#pragma unroll
    for (int c = 0; c < kChunks; ++c) {
      const Tile chunk = chunk_at(c);
      if (kHasRowGroups && !epilogue.has_row(chunk.m())) {
        break;
      }
      char* slot = next_slot();
      float values[kChunkValues] = {};
      if (reads_addend) {
        ahead[c % kChunksAhead].sort(slot, values);
        if (c + kChunksAhead < kChunks) {
          ahead[c % kChunksAhead].fetch(epilogue, chunk_at(c + kChunksAhead), whole_units);
        }
      }
      Epilogue::Inputs inputs[kChunkValues];
      find_inputs(inputs, values, sums, c, epilogue, by_row, by_column);
      keep(inputs, slot, epilogue, rows, c, chunk);
#pragma unroll
      for (int i = 0; i < kChunkValues; ++i) {
        values[i] = epilogue.finish(inputs[i], values[i], chunk.m() + chunk_row(i),
                                    chunk.n() + chunk_column(i));
      }
      put_chunk(slot, values);
      if (by_tma_ && kHasRowGroups) {
        rows.copy_out(slot, epilogue, epilogue.out(), kSwap ? c * kChunkWidth : 0, chunk.n());
      } else if (by_tma_) {
        send(slot, chunk);
      } else if (!kHasRowGroups && kSlotPitchBytes == 128 &&
                 epilogue.covers(chunk.m(), tile.n() + kTileN - 1)) {
        copy_out_realigned(slot, epilogue, chunk, carried, c == 0, c == kChunks - 1);
      } else {
        copy_out(slot, epilogue, epilogue.out(), chunk);
      }
    }
  }

  // Shared memory must outlive the stores that read it.
  DEVICE void wait() const { wait_for_store_reads<0>(); }

 private:
  static constexpr int kChunks = kTileRhs / kChunkWidth;

  // The addend is fetched further ahead where the sums leave registers for it.
  static constexpr int kSumRegisters = kWeights * kTileLhs * kTileRhs / (128 * kConsumersOfTile);
  static constexpr int kChunksAhead = kChunks > 1 && kBlocksPerMultiprocessor == 1 &&
                                              kSumRegisters <= (kAddendIsResidual ? 96 : 128)
                                          ? 2
                                          : 1;

  // With beta 1, adding an f32 in L2 rounds as adding it here would, and C need not be fetched.
  // Each element is added to once, so the result does not depend on timing.
  static constexpr bool kMayAddInPlace =
      kAccumulate && kOutType == kF32 && kActivation == kIdentity && !kHasAmax &&
      !kHasPreActivation && !kHasGate && !kHasResidual && !kHasRowGroups;

  static DEVICE bool is_aligned(const View& view) {
    return (reinterpret_cast<u64>(view.data) | (view.pitch | view.batch_stride) * kOutBytes) % 16 ==
           0;
  }

  // Of chunk `c`.
  static DEVICE void find_inputs(Epilogue::Inputs (&inputs)[kChunkValues],
                                 const float (&addend)[kChunkValues],
                                 const float (&sums)[kWeights * kTileRhs / 2], int c,
                                 const Epilogue& epilogue, const LhsScalesAndBias& by_row,
                                 const RhsScalesAndBias& by_column) {
#pragma unroll
    for (int piece = 0; piece < kChunkWidth / 8; ++piece) {
      const int column = c * kChunkWidth + piece * 8;
      const Epilogue::Line of_rhs[2] = {by_column.at(column, 0), by_column.at(column, 1)};
#pragma unroll
      for (int i = piece * 4; i < piece * 4 + 4; ++i) {
        const Epilogue::Line of_lhs = by_row.lines[i / 2 % 2];
        const int own = c * kChunkValues + i;
        inputs[i] = epilogue.inputs(sums[own], sums[own + (kWeights - 1) * kTileRhs / 2],
                                    kSwap ? of_rhs[i % 2] : of_lhs, kSwap ? of_lhs : of_rhs[i % 2],
                                    addend[i]);
      }
    }
  }

  // What is kept in the output's type goes through the slot too, and so in whole lines.
  DEVICE void keep(const Epilogue::Inputs (&inputs)[kChunkValues], char* slot,
                   const TileEpilogue& epilogue, const WarpRows& rows, int c, Tile chunk) const {
    if constexpr (kPreActivationType != kOutType) {
#pragma unroll
      for (int i = 0; i < kChunkValues; ++i) {
        epilogue.keep(inputs[i], chunk.m() + chunk_row(i), chunk.n() + chunk_column(i));
      }
    } else {
#pragma unroll
      for (int weight = !kHasPreActivation; weight <= kHasPreGate; ++weight) {
        float values[kChunkValues];
#pragma unroll
        for (int i = 0; i < kChunkValues; ++i) {
          values[i] = weight == 0 ? inputs[i].value : inputs[i].gate;
        }
        put_chunk(slot, values);
        const View& view = epilogue.kept(weight);
        if (by_tma_ && is_aligned(view)) {
          rows.copy_out(slot, epilogue, view, kSwap ? c * kChunkWidth : 0, chunk.n());
        } else {
          copy_out(slot, epilogue, view, chunk);
        }
        __syncwarp();
      }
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

  const TensorMap& map_;
  char* slots_;
  int slot_count_;
  bool by_tma_;
  bool adds_in_place_;
  u32 used_ = 0;
};

}  // namespace gemmd::device
