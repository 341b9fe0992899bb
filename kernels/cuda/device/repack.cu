// Copies an operand into the workspace in a form that the tensor cores take: aligned, of another
// type, with MX scales multiplied in, split into bf16 planes, or (for FP8) with K contiguous.

#include "settings.h"
#include "synchronize.cuh"

namespace gemmd::device {

constexpr int kFromBytes = bytes_of(kFromType);
constexpr int kToBytes = bytes_of(kToType);
constexpr int kChunk = 16 / kFromBytes;  // The elements that a thread takes from a row.

// The 16 bytes at `column` of a row, wherever they lie, with zeros past its end. Reads nothing
// outside the row.
DEVICE void load_chunk(u32 (&words)[4], const char* row, int column, int columns) {
  const char* from = row + i64{column} * kFromBytes;
  const u32 skew = reinterpret_cast<u64>(from) % 16;
  const uint4* aligned = reinterpret_cast<const uint4*>(from - skew);
  if (skew == 0 && column + kChunk <= columns) {
    const uint4 v = *aligned;
    words[0] = v.x, words[1] = v.y, words[2] = v.z, words[3] = v.w;
  } else if (column > 0 && column + 2 * kChunk <= columns) {
    const uint4 low = aligned[0];
    const uint4 high = aligned[1];
    u32 window[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
    for (int i = 0; i < 6; ++i) {
      window[i] = skew & 8 ? window[i + 2] : window[i];
    }
#pragma unroll
    for (int i = 0; i < 5; ++i) {
      window[i] = skew & 4 ? window[i + 1] : window[i];
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      words[i] = __funnelshift_r(window[i], window[i + 1], skew % 4 * 8);
    }
  } else {
    words[0] = words[1] = words[2] = words[3] = 0;
#pragma unroll
    for (int i = 0; i < kChunk; ++i) {
      const u32 code = column + i < columns ? load_code(kFromBytes, from, i) : 0;
      words[i * kFromBytes / 4] |= code << i * kFromBytes % 4 * 8;
    }
  }
}

// Takes the next plane's part off a value. The last plane is multiplied only by the other
// operand's first, so an infinity or NaN goes there, where it meets no zero that the operand does
// not have. The first plane then keeps its sign, for the other operand's infinities.
DEVICE float take_plane(float& rest, int plane) {
  if (plane == kPlanes - 1) {
    return rest;
  }
  const u32 bits = __float_as_uint(rest);
  if ((bits & 0x7F800000) == 0x7F800000) {
    return plane == 0 ? copysignf(1, rest) : 0;
  }
  const bool would_overflow = (bits & 0x7FFFFFFF) >= 0x7F7F8000;
  const float part =
      would_overflow ? __uint_as_float(bits & 0xFFFF0000) : decode(kBF16, encode(kBF16, rest));
  rest -= part;
  return part;
}

DEVICE void convert_chunk(const RepackArguments& args, const u32 (&words)[4], int batch, int row,
                          int column) {
  float values[kChunk];
  float scale = 1;
#pragma unroll
  for (int i = 0; i < kChunk; ++i) {
    const u32 word = words[i * kFromBytes / 4] >> i * kFromBytes % 4 * 8;
    if (kMx && kKMajor && i == 0) {
      scale = decode_e8m0(mx_code_at(args.scale, batch, row, column / 32));
    } else if (kMx && !kKMajor) {
      scale =
          decode_e8m0(mx_code_at(args.scale, batch, min(column + i, args.columns - 1), row / 32));
    }
    values[i] = decode(kFromType, word & 0xFFFFFFFF >> (32 - 8 * kFromBytes)) * scale;
  }
#pragma unroll
  for (int plane = 0; plane < kPlanes; ++plane) {
    float parts[kChunk];
#pragma unroll
    for (int i = 0; i < kChunk; ++i) {
      parts[i] = take_plane(values[i], plane);
    }
    const i64 index = index_in(args.to, i64{batch} * kPlanes + plane, row, column);
    store_vector<kToType>(args.to.data + index * kToBytes, parts);
  }
}

// Rows in the workspace are padded, so whole chunks may be written.
DEVICE void convert(const RepackArguments& args, int batch, int row_block, int column_block) {
  constexpr int kWarps = kRepackThreads / 32;
  constexpr int kRowsEach = kRepackRows / kWarps;
  const int first_row = row_block * kRepackRows + threadIdx.x / 32;
  const int column = (column_block * 32 + threadIdx.x % 32) * kChunk;
  if (column >= args.columns) {
    return;
  }
  u32 words[kRowsEach][4];
#pragma unroll
  for (int i = 0; i < kRowsEach; ++i) {
    const int row = min(first_row + i * kWarps, args.rows - 1);
    const char* from = args.from.data + index_in(args.from, batch, row, 0) * kFromBytes;
    load_chunk(words[i], from, column, args.columns);
  }
#pragma unroll
  for (int i = 0; i < kRowsEach; ++i) {
    const int row = first_row + i * kWarps;
    if (row >= args.rows) {
      return;
    }
    if (kFromType == kToType && !kMx && kPlanes == 1) {
      char* to = args.to.data + index_in(args.to, batch, row, column) * kToBytes;
      *reinterpret_cast<uint4*>(to) = {words[i][0], words[i][1], words[i][2], words[i][3]};
    } else {
      convert_chunk(args, words[i], batch, row, column);
    }
  }
}

// Each thread turns 16 rows of 4 bytes into 4 rows of 16. A warp reads and writes whole sectors.
DEVICE void transpose(const RepackArguments& args, int batch, int row_block, int column_block) {
  const int warp = threadIdx.x / 32;
  const int lane = threadIdx.x % 32;
  const int row = row_block * kTransposeSide + (warp / 4 * 4 + lane / 8) * 16;
  const int column = column_block * kTransposeSide + (warp % 4 * 8 + lane % 8) * 4;
  if (row >= args.rows || column >= args.columns) {
    return;
  }
  const char* from = args.from.data + index_in(args.from, batch, row, column);
  u32 words[16] = {};
  if ((reinterpret_cast<u64>(from) | args.from.pitch) % 4 == 0 && row + 16 <= args.rows &&
      column + 4 <= args.columns) {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      words[i] = load_code(4, from + i * args.from.pitch, 0);
    }
  } else {
#pragma unroll
    for (int i = 0; i < 64; ++i) {
      if (row + i / 4 < args.rows && column + i % 4 < args.columns) {
        words[i / 4] |= load_code(1, from, i / 4 * args.from.pitch + i % 4) << i % 4 * 8;
      }
    }
  }
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    const auto gather = [&](int i) {
      const u32 pick = 0x40 + 0x11 * j;
      return __byte_perm(__byte_perm(words[i], words[i + 1], pick),
                         __byte_perm(words[i + 2], words[i + 3], pick), 0x5410);
    };
    if (column + j < args.columns) {
      char* to = args.to.data + index_in(args.to, batch, column + j, row);
      *reinterpret_cast<uint4*>(to) = {gather(0), gather(4), gather(8), gather(12)};
    }
  }
}

extern "C" __global__ void __launch_bounds__(kRepackThreads)
    gemmd_repack(const __grid_constant__ RepackArguments args) {
  // The second of two repacks starts only when the first has waited, so it can run beside it. It
  // waits last, so that the GEMM, by waiting for it, waits for both.
  if (!args.follows_repack) {
    wait_for_previous_kernel();
  }
  let_next_kernel_start();
  const int row_block = blockIdx.x / args.column_blocks;
  const int column_block = blockIdx.x % args.column_blocks;
  for (u32 batch = blockIdx.y; batch < args.batch; batch += gridDim.y) {
    if constexpr (kTranspose) {
      transpose(args, batch, row_block, column_block);
    } else {
      convert(args, batch, row_block, column_block);
    }
  }
  if (args.follows_repack && blockIdx.x == gridDim.x - 1) {
    wait_for_previous_kernel();
  }
}

}  // namespace gemmd::device
