// Copies an operand into the workspace in a form that the tensor cores take: aligned, of another
// type, with MX scales multiplied in, split into bf16 planes, or (for FP8) with K contiguous.

#include "planes.cuh"
#include "synchronize.cuh"

namespace gemmd::device {

constexpr int kFromBytes = bytes_of(kFromType);
constexpr int kToBytes = bytes_of(kToType);
constexpr int kChunk = repack_chunk(kFromBytes, kToBytes);

constexpr int kWarps = kRepackThreads / 32;
constexpr int kChunksEach = kRepackRows / kWarps;
static_assert(kRepackRows == 32, "a block's rows share their MX scales");

// A source up to this size is read so that it leaves L2 to its copy. A larger copy would not stay
// there anyway, and is written back faster if it does not fill it.
constexpr i64 kMostStreamedBytes = 24 << 20;

// Where a chunk starts. It may lie outside the source.
struct Place {
  int row;
  int column;
};

// Loads a thread's chunks, wherever they lie. What lies past an edge is of no account, since
// nothing reads the padding that it goes to.
class ChunkLoader {
 public:
  // It reads nothing, so it may come before the wait.
  DEVICE ChunkLoader(const RepackArguments& args, int batch, const Place (&places)[kChunksEach])
      : streams_(args.from_end - args.from.data <= kMostStreamedBytes) {
#pragma unroll
    for (int i = 0; i < kChunksEach; ++i) {
      const int row = min(places[i].row, args.rows - 1);
      const int column = min(places[i].column, (args.columns - 1) & -kChunk);
      starts_[i] = args.from.data + index_in(args.from, batch, row, column) * kFromBytes;
      counts_[i] = min(args.columns - column, kChunk);
      const char* unit = starts_[i] - skew(i);
      is_at_end_ |= !kAligned && unit < args.from.data;
      is_at_end_ |= unit + (spans_two_units(i) ? 32 : 16) > args.from_end;
    }
  }

  DEVICE void load(uint4 (&chunks)[kChunksEach]) const {
    if (is_at_end_) {
      load_elements(chunks);
    } else if (streams_) {
      load_units(chunks, [](const uint4* unit) { return load_once(unit); });
    } else {
      load_units(chunks, [](const uint4* unit) { return *unit; });
    }
  }

 private:
  DEVICE u32 skew(int i) const { return kAligned ? 0 : reinterpret_cast<u64>(starts_[i]) % 16; }

  DEVICE bool spans_two_units(int i) const {
    return !kAligned && skew(i) + counts_[i] * kFromBytes > 16;
  }

  template <class LoadUnit>
  DEVICE void load_units(uint4 (&chunks)[kChunksEach], LoadUnit load_unit) const {
    uint4 highs[kChunksEach] = {};
#pragma unroll
    for (int i = 0; i < kChunksEach; ++i) {
      const uint4* units = reinterpret_cast<const uint4*>(starts_[i] - skew(i));
      if (kAligned && kChunk * kFromBytes == 8) {
        const u64 half = *reinterpret_cast<const u64*>(starts_[i]);
        chunks[i] = {static_cast<u32>(half), static_cast<u32>(half >> 32), 0, 0};
      } else if (kAligned && kChunk * kFromBytes == 4) {
        chunks[i] = {load_code(4, starts_[i], 0), 0, 0, 0};
      } else {
        chunks[i] = load_unit(units);
      }
      if (spans_two_units(i)) {
        highs[i] = load_unit(units + 1);
      }
    }
#pragma unroll
    for (int i = 0; i < kChunksEach && !kAligned; ++i) {
      chunks[i] = bytes_from(chunks[i], highs[i], skew(i));
    }
  }

  // Each element pushes the later ones up.
  DEVICE void load_elements(uint4 (&chunks)[kChunksEach]) const {
#pragma unroll 1
    for (int j = kChunk - 1; j >= 0; --j) {
#pragma unroll
      for (int i = 0; i < kChunksEach; ++i) {
        const u32 code = load_code(kFromBytes, starts_[i], min(j, counts_[i] - 1));
        const auto push = [](u32 below, u32 word) -> u32 {
          return (u64{word} << 32 | below) >> (32 - 8 * kFromBytes);
        };
        const uint4 old = chunks[i];
        chunks[i] = {push(code << (32 - 8 * kFromBytes), old.x), push(old.x, old.y),
                     push(old.y, old.z), push(old.z, old.w)};
      }
    }
  }

  const char* starts_[kChunksEach];
  int counts_[kChunksEach];
  bool streams_;
  bool is_at_end_ = false;  // Whether a whole aligned unit would reach outside the operand.
};

// The second of two repacks starts only when the first has waited, so it can run beside it.
DEVICE void wait_for_source(const RepackArguments& args) {
  if (!args.follows_repack) {
    wait_for_previous_kernel();
  }
  let_next_kernel_start();
}

// The MX scales of a thread's chunks: one for each row if K is contiguous, or else for each column.
class ChunkScales {
 public:
  DEVICE ChunkScales(const RepackArguments& args, int batch, Place first) {
#pragma unroll
    for (int i = 0; i < kCount && kMx; ++i) {
      const int line = kKMajor ? min(first.row + i * kWarps, args.rows - 1)
                               : min(first.column + i, args.columns - 1);
      codes_[i] = mx_code_at(args.scale, batch, line, (kKMajor ? first.column : first.row) / 32);
    }
  }

  DEVICE float at(int row, int element) const {
    return kMx ? decode_e8m0(codes_[kKMajor ? row : element]) : 1;
  }

 private:
  static constexpr int kCount = kKMajor ? kChunksEach : kChunk;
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

// The blocks of a band of 32 rows take it in the order of memory, which that serves fastest. But
// with MX scales a thread's chunks lie above one another, and so share some.
DEVICE Place place_to_convert(const RepackArguments& args, u32 block, int chunk) {
  const u32 across = args.column_blocks;
  const u32 in_band = block % across;
  const u32 in_block = chunk * kWarps + threadIdx.x / 32;
  const u32 piece = in_band * kRepackRows + in_block;
  const u32 row = block / across * kRepackRows + (kMx ? in_block : piece / across);
  const u32 column = ((kMx ? in_band : piece % across) * 32 + threadIdx.x % 32) * kChunk;
  return {static_cast<int>(row), static_cast<int>(column)};
}

// Rows in the workspace are padded, so whole chunks may be written.
DEVICE void convert(const RepackArguments& args, int batch, u32 block) {
  Place places[kChunksEach];
#pragma unroll
  for (int i = 0; i < kChunksEach; ++i) {
    places[i] = place_to_convert(args, block, i);
  }
  if (places[0].row >= args.rows || (kMx && places[0].column >= args.columns)) {
    return;
  }
  const ChunkLoader loader(args, batch, places);
  wait_for_source(args);
  const ChunkScales scales(args, batch, places[0]);
  uint4 chunks[kChunksEach] = {};
  loader.load(chunks);
#pragma unroll
  for (int i = 0; i < kChunksEach; ++i) {
    const auto [row, column] = places[i];
    if (row >= args.rows || column >= args.columns) {
      continue;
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

// Blocks go down a panel of the source's columns, so that both their reads and their writes come
// in long runs. They go backwards, which leaves in L2 what the GEMM reads first.
DEVICE Place corner_to_transpose(const RepackArguments& args, u32 block) {
  constexpr u32 kPanelTiles = 8;
  const u32 index = gridDim.x - 1 - block;
  const u32 down = (args.rows + (kTransposeSide - 1U)) / kTransposeSide;
  const u32 first = index / (kPanelTiles * down) * kPanelTiles;
  const u32 width = min(args.column_blocks - first, kPanelTiles);
  const u32 in_panel = index - first * down;
  return {static_cast<int>(in_panel / width * kTransposeSide),
          static_cast<int>((first + in_panel % width) * kTransposeSide)};
}

// A tile goes through shared memory, so that eight threads read a whole line and write a whole
// line. Each turns 16 rows of 4 bytes into 4 rows of 16.
DEVICE void transpose(const RepackArguments& args, int batch, u32 block) {
  constexpr int kUnits = kTransposeSide / 16;
  constexpr int kStep = kRepackThreads / kUnits;
  static_assert(kStep * kChunksEach == kTransposeSide);
  // Against bank conflicts, each 16 rows have their units in another order.
  __shared__ uint4 tile[kTransposeSide][kUnits];
  const int line = threadIdx.x / kUnits;
  const int unit = threadIdx.x % kUnits;
  const Place corner = corner_to_transpose(args, block);
  Place places[kChunksEach];
#pragma unroll
  for (int i = 0; i < kChunksEach; ++i) {
    places[i] = {corner.row + line + i * kStep, corner.column + 16 * unit};
  }
  const ChunkLoader loader(args, batch, places);
  wait_for_source(args);
  uint4 chunks[kChunksEach] = {};
  loader.load(chunks);
#pragma unroll
  for (int i = 0; i < kChunksEach; ++i) {
    const int row = line + i * kStep;
    tile[row][unit ^ row / 16] = chunks[i];
  }
  __syncthreads();
  u32 words[16];
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const uint4& source = tile[16 * unit + i][line / 4 ^ unit];
    words[i] = load_code(4, reinterpret_cast<const char*>(&source), line % 4);
  }
  __syncthreads();
  const int row = corner.row + 16 * unit;
  const int column = corner.column + 4 * line;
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
  // A GEMM may start at once.
  if (!args.precedes_repack) {
    let_next_kernel_start();
  }
#pragma unroll 1
  for (u32 batch = blockIdx.y; batch < args.batch; batch += gridDim.y) {
    // This adds 0, but the compiler cannot tell. It would keep every address in registers for a
    // next turn that seldom comes, and half as many blocks would fit.
    const u32 block = blockIdx.x + (batch >> 31);
    if constexpr (kTranspose) {
      transpose(args, batch, block);
    } else {
      convert(args, batch, block);
    }
  }
  // The second of two repacks waits last, so that the GEMM, by waiting for it, waits for both.
  if (args.follows_repack && blockIdx.x == gridDim.x - 1) {
    wait_for_previous_kernel();
  }
}

}  // namespace gemmd::device
