#pragma once

// The layouts of tiles in shared memory, as types. TMA, wgmma and the threads' own accesses all
// take their offsets from here, and a tile that one of them cannot handle does not compile.

#include "hopper_arguments.h"
#include "pairs.cuh"
#include "scale_tile.cuh"

namespace gemmd::device {

// TMA's swizzle, for rows of kPitch bytes. Units of 16 bytes trade places within each 128, so that
// the same unit of eight neighbouring rows lies in eight different groups of banks.
template <int kPitch>
DEVICE int swizzled(int offset) {
  return offset ^ (offset >> 7 & (kPitch / 16 - 1)) << 4;
}

constexpr int kSwizzlePeriodBytes = 8 * kRowBytes;
constexpr int kSquareBytes = 64 * kRowBytes;

// An f32 operand comes whole.
constexpr int planes_in(int type) { return type == kF32 ? 1 : kPlanes; }

// One operand's part of a stage, from byte kOffset of the stage on. A line is a row of A or a
// column of B. Each plane is cut along K into spans as deep as the swizzle is wide: 128 bytes, or
// 64 where the stage is no deeper. In a span, a K-major tile has a row for each line. Any other has
// squares of 64 lines, with a row for each k.
template <int kElementType, int kLinesInTile, bool kIsKMajor, int kOffset>
struct SharedTile {
  static constexpr int kType = kElementType;
  static constexpr bool kKMajor = kIsKMajor;
  static constexpr int kLines = kKMajor ? kLinesInTile : (kLinesInTile + 63) / 64 * 64;
  static constexpr int kPitch = kTileK * bytes_of(kType) < kRowBytes ? kRowBytes / 2 : kRowBytes;
  static constexpr int kSpanDepth = kPitch / bytes_of(kType);
  static constexpr int kSpans = kTileK / kSpanDepth;
  static constexpr int kSpanBytes = kLines * kPitch;
  static constexpr int kBytes = planes_in(kType) * kSpans * kSpanBytes;
  static constexpr int kEnd = kOffset + kBytes;

  static_assert(kTileK % kSpanDepth == 0, "a tile is a whole number of spans deep");
  static_assert(kKMajor || bytes_of(kType) == 2, "only a 16-bit tile need not be K-major");
  static_assert(kOffset % kSwizzlePeriodBytes == 0 && kSpanBytes % kSwizzlePeriodBytes == 0,
                "each span must start where the swizzle's pattern does");

  // Where depth `k` of the first line lies within a stage, before the swizzle.
  static constexpr int offset(int plane, int k) {
    const int within = k % kSpanDepth * (kKMajor ? bytes_of(kType) : kRowBytes);
    return kOffset + (plane * kSpans + k / kSpanDepth) * kSpanBytes + within;
  }

  // Where a K-major tile's depth and line are in its tensor map.
  static constexpr int map_column(int k) { return k; }
  static constexpr int map_row(int line) { return line; }

  // Reads this lane's pair `i` of its register fragment: of the 16 lines from `first_line` on,
  // at `step` times 16 beyond depth `k`. All of them lie in the span that holds `k`.
  static DEVICE u16 fragment_pair(const char* stage, int first_line, int k, int step, int i) {
    static_assert(kKMajor && bytes_of(kType) == 1 && kPlanes == 1,
                  "threads read only K-major tiles of bytes");
    const int swizzle = threadIdx.x % 32 / 4 / (kRowBytes / kPitch);
    const int line = first_line + fragment_row(2 * i);
    const int unit = k % kSpanDepth / 16 + step;
    const int byte = (unit ^ swizzle) * 16 + fragment_column(2 * i);
    const char* pair = stage + offset(0, k / kSpanDepth * kSpanDepth) + line * kPitch + byte;
    return *reinterpret_cast<const u16*>(pair);
  }

  // The same of a tile of f32, for the fragment at depth `k`.
  static DEVICE float2 fragment_floats(const char* stage, int first_line, int k, int i) {
    static_assert(kKMajor && kType == kF32);
    const int line = first_line + fragment_row(2 * i);
    const int within = line * kPitch + (k % kSpanDepth + fragment_column(2 * i)) * 4;
    const int span = offset(0, k / kSpanDepth * kSpanDepth);
    return *reinterpret_cast<const float2*>(stage + span + swizzled<kPitch>(within));
  }
};

// Packed weights' part of a stage, which comes first. A span has each band of 16 lines in turn,
// with its tiles of codes side by side, and no swizzle. To TMA a band is a row of words.
template <int kLinesInTile>
struct PackedTile {
  static constexpr int kType = kLhsType;
  static constexpr bool kKMajor = true;
  static constexpr int kLines = kLinesInTile;
  static constexpr int kSpanDepth =
      kTileK * kCodeBits < kPackedSpanBits ? kTileK : kPackedSpanBits / kCodeBits;
  static constexpr int kPitch = kSpanDepth * kCodeBits / 8;  // A line's share of its band.
  static constexpr int kBytes = kLines * kTileK * kCodeBits / 8;
  static constexpr int kEnd = kBytes;

  static constexpr int offset(int /*plane*/, int k) {
    return k / kSpanDepth * kLines * kPitch + k % kSpanDepth * 2 * kCodeBits;
  }
  static constexpr int map_column(int k) { return k * (kCodeBits / 2); }
  static constexpr int map_row(int line) { return line / 16; }

  // The tile of codes at depth `k` of the band that starts at `line`.
  static DEVICE const char* codes(const char* stage, int line, int k) {
    return stage + offset(0, k) + line * kPitch;
  }
};

// A gate's lines follow B's in one tile.
constexpr int kLinesOfLhs = kTileLhs * (kSwap ? kWeights : 1);
constexpr int kLinesOfRhs = kTileRhs * (kSwap ? 1 : kWeights);
static_assert(!kHasGate || kSwap || kRhsIsKMajor || kTileN % 64 == 0, "a gate starts a square");

using LhsTile =
    Choose<kUnpacks, PackedTile<kLinesOfLhs>, SharedTile<kLhsType, kLinesOfLhs, kLhsIsKMajor, 0>>;
using RhsTile = SharedTile<kRhsType, kLinesOfRhs, kRhsIsKMajor, LhsTile::kEnd>;

// Packed weights' ScaleTiles come last. Weight 1 is the gate.
constexpr int offset_of_scales(int weight) { return RhsTile::kEnd + weight * ScaleTile::kBytes; }

static_assert((offset_of_scales(kWeights) + kSwizzlePeriodBytes - 1) / kSwizzlePeriodBytes ==
                  kStageBytes / kSwizzlePeriodBytes,
              "the host sizes a stage differently");

// A times this tile is the bias gradient. It serves for every depth, and no swizzle changes it.
struct OnesTile {
  static constexpr int kType = kRhsType;
  static constexpr bool kKMajor = true;
  static constexpr int kLines = 8;
  static constexpr int kPitch = kRowBytes;
  static constexpr int kBytes = kLines * kPitch;
};

}  // namespace gemmd::device
