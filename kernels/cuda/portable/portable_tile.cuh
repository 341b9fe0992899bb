#pragma once

// An operand's part of a stage: cp.async fills it, and ldmatrix hands it to mma.sync.

#include "members.cuh"
#include "scale_tile.cuh"
#include "synchronize.cuh"

namespace gemmd::device {

// Which part of a matrix a tile covers: from `line` and `k` on, of so many lines by `depth`.
struct Window {
  i64 matrix;
  int line;
  int lines;
  int k;
  int depth;
};

// Visits this thread's share of so many chunks.
template <int kCount, class Visit>
DEVICE void for_each_own(Visit visit) {
#pragma unroll
  for (u32 first = 0; first < kCount; first += kThreads) {
    if (kCount % kThreads == 0 || first + threadIdx.x < kCount) {
      visit(first + threadIdx.x % kThreads);
    }
  }
}

// Elements of one or two bytes, kept in the orientation that they have in memory.
template <int kElementBytes, int kLines, bool kKMajor, bool kGathers>
struct OperandTile {
  static constexpr int kBytes = kLines * kTileK * kElementBytes;
  static constexpr int kRows = kKMajor ? kLines : kTileK;
  static constexpr int kInChunk = 16 / kElementBytes;
  static constexpr int kChunks = (kKMajor ? kTileK : kLines) / kInChunk;  // In a row.
  static_assert(kKMajor || kElementBytes == 2, "only 16-bit elements can be read transposed");

  // Eight neighbouring rows put the same chunk in eight different banks.
  static DEVICE u32 offset(int row, int chunk) {
    return (row * kChunks + (chunk ^ row % (kChunks < 8 ? kChunks : 8))) * 16;
  }

  // Gives `move` this thread's chunks, each with its place in the tile, its source, and how many of
  // its bytes lie within the operand. With kGathers, the rows are the members'.
  template <class Move>
  static DEVICE void for_each_chunk(const View& view, Window at, const Members& members,
                                    Move move) {
    // Most tiles lie wholly within, and the tests would take longer than their products.
    if (!kGathers && at.lines - at.line >= kLines && at.depth - at.k >= kTileK) {
      const char* corner =
          view.data + kElementBytes * index_in(view, at.matrix, kKMajor ? at.line : at.k,
                                               kKMajor ? at.k : at.line);
      for_each_own<kRows * kChunks>([&](u32 i) {
        move(offset(i / kChunks, i % kChunks),
             corner + i / kChunks * (view.pitch * kElementBytes) + i % kChunks * 16, 16);
      });
      return;
    }
    for_each_own<kRows * kChunks>([&](int i) {
      const int row = (kKMajor ? at.line : at.k) + i / kChunks;
      const int column = (kKMajor ? at.k : at.line) + i % kChunks * kInChunk;
      const bool inside = row < (kKMajor ? at.lines : at.depth);
      const int left = inside ? (kKMajor ? at.depth : at.lines) - column : 0;
      const int bytes = kElementBytes * max(0, min(left, kInChunk));
      const int stored = kGathers && bytes > 0 ? members.a_row(row) : row;
      const i64 index = bytes > 0 ? index_in(view, at.matrix, stored, column) : 0;
      move(offset(i / kChunks, i % kChunks), view.data + kElementBytes * index, bytes);
    });
  }

  // Reads 16 lines by 32 bytes of K as four squares: both halves of the lines at the first
  // depth, then at the second. A tile of eight lines gives them twice.
  static DEVICE void read(u32 (&squares)[4], u32 from, int line, int k) {
    const int lane = threadIdx.x % 32;
    line += lane / 8 % 2 * 8 % kLines;
    k += lane / 16 * kInChunk;
    if constexpr (kKMajor) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(squares[0]), "=r"(squares[1]), "=r"(squares[2]), "=r"(squares[3])
                   : "r"(from + offset(line + lane % 8, k / kInChunk)));
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(squares[0]), "=r"(squares[1]), "=r"(squares[2]), "=r"(squares[3])
                   : "r"(from + offset(k + lane % 8, line / 8)));
    }
  }

  // Of a tile of bytes: this lane's pair `i` of a 16-bit fragment, which starts at `line` and `k`.
  static DEVICE u16 fragment_pair(const char* from, int line, int k, int i) {
    return load_code(2, from + offset(line + fragment_row(2 * i), k / 16),
                     fragment_column(2 * i) / 2);
  }
};

// For a section of a packed weight, in which each band has `chunks`. The tile takes kChunks of each
// of its bands, from `first` on, and puts them from its own byte `to` on.
template <int kChunks, class Move>
DEVICE void for_each_chunk_of_bands(const char* section, Window at, i64 first, i64 chunks, u32 to,
                                    Move move) {
  for_each_own<kTileN / 16 * kChunks>([&](int i) {
    const int band = at.line / 16 + i / kChunks;
    const i64 chunk = first + i % kChunks;
    const bool inside = band * 16 < at.lines && chunk < chunks;
    move(to + i * 16, section + (inside ? (band * chunks + chunk) * 16 : 0), inside ? 16 : 0);
  });
}

// Codes as packed_layout.h has them: each band of 16 lines in turn, with its tiles of codes side by
// side. Their ScaleTile follows.
template <int kBits>
struct CodeTile {
  static constexpr int kCodeBytes = kTileN * kTileK * kBits / 8;
  static constexpr int kBytes = kCodeBytes + ScaleTile::kBytes;
  static constexpr int kChunks = kTileK * kBits / 8;  // In a band.

  template <class Move>
  static DEVICE void for_each_chunk(const View& view, Window at, const Members& /*members*/,
                                    Move move) {
    PackedLayout layout = {};
    layout.code_bits = kBits;
    layout.scale_bytes = ScaleTile::kScaleBytes;
    layout.rows = at.lines;
    layout.slots = (at.depth + 15) / 16 * 16;
    layout.groups = ScaleTile::group_at(layout.slots - 1) + 1;
    const char* matrix = view.data + at.matrix * view.batch_stride;
    for_each_chunk_of_bands<kChunks>(matrix + layout.codes_offset(), at, i64{at.k / 8} * kBits,
                                     i64{layout.slots / 8} * kBits, 0, move);
    constexpr int kScaleBytes = ScaleTile::kScaleBytes;
    const int group = ScaleTile::group_at(at.k);
    for_each_chunk_of_bands<ScaleTile::kGroups * kScaleBytes>(
        matrix + layout.scales_offset(), at, group * kScaleBytes, layout.groups * kScaleBytes,
        kCodeBytes, move);
    if constexpr (kHasZeros) {
      for_each_chunk_of_bands<ScaleTile::kGroups>(matrix + layout.zeros_offset(), at, group,
                                                  layout.groups,
                                                  kCodeBytes + ScaleTile::kZerosOffset, move);
    }
  }

  // The tile of codes at depth `k` of the band that starts at `line`.
  static DEVICE const char* codes(const char* from, int line, int k) {
    return from + line * kChunks + k * 2 * kBits;
  }
};

// What the tensor cores add in, and how far one instruction goes along K.
using Accumulator = Choose<kInputType == kInt8, int, float>;
constexpr int kMmaDepth = 32 / bytes_of(kInputType);

DEVICE void mma(float* d, const u32 (&a)[4], u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k16.row.col" MMA_TYPES
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

DEVICE void mma(int* d, const u32 (&a)[4], u32 b0, u32 b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

}  // namespace gemmd::device
