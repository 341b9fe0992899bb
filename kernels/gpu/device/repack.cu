// Copies an operand into the workspace in a form that the tensor cores take: aligned, of another
// type, with MX scales multiplied in, split into bf16 planes, or (for FP8) with K contiguous.

#include "planes.cuh"
#include "synchronize.cuh"

namespace gemmd::device {

constexpr int kFromBytes = bytes_of(kFromType);
constexpr int kToBytes = bytes_of(kToType);
constexpr int kChunk = repack_chunk(kFromBytes, kToBytes);

constexpr int kWarps = kRepackThreads / 32;
constexpr int kRowsEach = kRepackRows / kWarps;
static_assert(kRepackRows == 32, "a block's rows share their MX scales");

// Loads the chunk at `column` of rows that are kStep apart, wherever they lie. What lies past an
// edge is of no account, since nothing reads the padding that it goes to.
template <int kStep>
DEVICE void load_chunks(uint4 (&chunks)[kRowsEach], const RepackArguments& args, int batch,
                        int first_row, int column) {
  const int count = min(args.columns - column, kChunk);
  const char* starts[kRowsEach];
#pragma unroll
  for (int i = 0; i < kRowsEach; ++i) {
    const int row = min(first_row + i * kStep, args.rows - 1);
    starts[i] = args.from.data + index_in(args.from, batch, row, column) * kFromBytes;
  }
  // Whole aligned units may not be read at the two ends of the operand.
  constexpr int kMargin = kAligned ? 0 : 16;
  if (starts[0] < args.from.data + kMargin ||
      starts[kRowsEach - 1] + 16 + kMargin > args.from_end) {
#pragma unroll
    for (int i = 0; i < kRowsEach; ++i) {
      u32 words[4] = {};
#pragma unroll
      for (int j = 0; j < kChunk; ++j) {
        const u32 code = load_code(kFromBytes, starts[i], min(j, count - 1));
        words[j * kFromBytes / 4] |= code << j * kFromBytes % 4 * 8;
      }
      chunks[i] = {words[0], words[1], words[2], words[3]};
    }
    return;
  }
  uint4 highs[kRowsEach] = {};
#pragma unroll
  for (int i = 0; i < kRowsEach; ++i) {
    const u32 skew = kAligned ? 0 : reinterpret_cast<u64>(starts[i]) % 16;
    const uint4* units = reinterpret_cast<const uint4*>(starts[i] - skew);
    if (kAligned && kChunk * kFromBytes == 8) {
      const u64 half = *reinterpret_cast<const u64*>(starts[i]);
      chunks[i] = {static_cast<u32>(half), static_cast<u32>(half >> 32), 0, 0};
    } else if (kAligned && kChunk * kFromBytes == 4) {
      chunks[i] = {load_code(4, starts[i], 0), 0, 0, 0};
    } else {
      chunks[i] = units[0];
    }
    if (!kAligned && skew + count * kFromBytes > 16) {
      highs[i] = units[1];
    }
  }
#pragma unroll
  for (int i = 0; i < kRowsEach && !kAligned; ++i) {
    chunks[i] = bytes_from(chunks[i], highs[i], reinterpret_cast<u64>(starts[i]) % 16);
  }
}

// The MX scales of a thread's chunks: one for each row if K is contiguous, or else for each column.
class ChunkScales {
 public:
  DEVICE ChunkScales(const RepackArguments& args, int batch, int first_row, int column) {
#pragma unroll
    for (int i = 0; i < kCount && kMx; ++i) {
      const int line =
          kKMajor ? min(first_row + i * kWarps, args.rows - 1) : min(column + i, args.columns - 1);
      codes_[i] = mx_code_at(args.scale, batch, line, (kKMajor ? column : first_row) / 32);
    }
  }

  DEVICE float at(int row, int element) const {
    return kMx ? decode_e8m0(codes_[kKMajor ? row : element]) : 1;
  }

 private:
  static constexpr int kCount = kKMajor ? kRowsEach : kChunk;
  u32 codes_[kCount];
};

DEVICE void store_planes(const RepackArguments& args, float (&values)[kChunk], int batch, int row,
                         int column) {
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
  const int first_row = row_block * kRepackRows + threadIdx.x / 32;
  const int column = (column_block * 32 + threadIdx.x % 32) * kChunk;
  if (column >= args.columns || first_row >= args.rows) {
    return;
  }
  const ChunkScales scales(args, batch, first_row, column);
  uint4 chunks[kRowsEach];
  load_chunks<kWarps>(chunks, args, batch, first_row, column);
#pragma unroll
  for (int i = 0; i < kRowsEach; ++i) {
    const int row = first_row + i * kWarps;
    if (row >= args.rows) {
      return;
    }
    if (kFromType == kToType && !kMx && kPlanes == 1) {
      char* to = args.to.data + index_in(args.to, batch, row, column) * kToBytes;
      *reinterpret_cast<uint4*>(to) = chunks[i];
      continue;
    }
    const u32 words[4] = {chunks[i].x, chunks[i].y, chunks[i].z, chunks[i].w};
    float values[kChunk];
#pragma unroll
    for (int j = 0; j < kChunk; ++j) {
      const u32 word = words[j * kFromBytes / 4] >> j * kFromBytes % 4 * 8;
      values[j] = decode(kFromType, word & 0xFFFFFFFF >> (32 - 8 * kFromBytes)) * scales.at(i, j);
    }
    store_planes(args, values, batch, row, column);
  }
}

// A tile goes through shared memory, so that eight threads read a whole line and write a whole
// line. Each turns 16 rows of 4 bytes into 4 rows of 16.
DEVICE void transpose(const RepackArguments& args, int batch, int row_block, int column_block) {
  constexpr int kUnits = kTransposeSide / 16;
  constexpr int kStep = kRepackThreads / kUnits;
  static_assert(kStep * kRowsEach == kTransposeSide);
  // Against bank conflicts, each 16 rows have their units in another order.
  __shared__ uint4 tile[kTransposeSide][kUnits];
  const int line = threadIdx.x / kUnits;
  const int unit = threadIdx.x % kUnits;
  const int first_row = row_block * kTransposeSide;
  const int first_column = column_block * kTransposeSide;
  if (16 * unit < args.columns - first_column) {
    uint4 chunks[kRowsEach];
    load_chunks<kStep>(chunks, args, batch, first_row + line, first_column + 16 * unit);
#pragma unroll
    for (int i = 0; i < kRowsEach; ++i) {
      const int row = line + i * kStep;
      tile[row][unit ^ row / 16] = chunks[i];
    }
  }
  __syncthreads();
  u32 words[16];
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const uint4& source = tile[16 * unit + i][line / 4 ^ unit];
    words[i] = load_code(4, reinterpret_cast<const char*>(&source), line % 4);
  }
  __syncthreads();
  const int row = first_row + 16 * unit;
  const int column = first_column + 4 * line;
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
  // waits last, so that the GEMM, by waiting for it, waits for both. A GEMM may start at once.
  if (!args.precedes_repack) {
    let_next_kernel_start();
  }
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
