// Quantises A into the workspace. A team of threads shares a scale: either a block of threads takes
// a row, or each of its warps takes a block of that row.

#include "chunk.cuh"
#include "quantized.cuh"
#include "settings.h"
#include "synchronize.cuh"

namespace gemmd::device {

constexpr int kTeamThreads = kByBlocks ? 32 : kPrepareThreads;
constexpr int kTeams = kPrepareThreads / kTeamThreads;

DEVICE u32 team_maximum(u32 own) {
  u32 most = __reduce_max_sync(0xFFFFFFFF, own);
  if constexpr (!kByBlocks) {
    __shared__ u32 of_warps[kPrepareThreads / 32];
    __syncthreads();  // Those of the last row have been read.
    if (threadIdx.x % 32 == 0) {
      of_warps[threadIdx.x / 32] = most;
    }
    __syncthreads();
#pragma unroll
    for (const u32 of_warp : of_warps) {
      most = max(most, of_warp);
    }
  }
  return most;
}

constexpr int kStep = kTeamThreads * kQuantizeChunk;
constexpr int kAtOnce = kByBlocks ? 1 : 4;

// The chunks that a thread has in flight.
struct Chunks {
  using One = Chunk<bytes_of(kFromType), kQuantizeChunk>;

  DEVICE Chunks(const char* row, i64 k, i64 end) {
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      each[i] = One::load(row, k + i * kStep, end);
    }
  }

  DEVICE u32 amax_bits() const {
    u32 most = 0;
#pragma unroll
    for (const One& chunk : each) {
#pragma unroll
      for (int j = 0; j < kQuantizeChunk; ++j) {
        most = max(most, __float_as_uint(decode(kFromType, chunk[j])) & 0x7FFFFFFF);
      }
    }
    return most;
  }

  // Rows in the workspace are padded, so whole chunks may be written.
  DEVICE void store(char* row, i64 k, i64 end, float scale) const {
#pragma unroll
    for (int i = 0; i < kAtOnce && k + i * kStep < end; ++i) {
      u32 word = 0;
#pragma unroll
      for (int j = 0; j < kQuantizeChunk; ++j) {
        word |= (encode_any(kToType, decode(kFromType, each[i][j]) / scale) & 0xFF) << 8 * j;
      }
      store_code(kQuantizeChunk, row + k + i * kStep, 0, word);
    }
  }

  One each[kAtOnce];
};

// A team past the row's last block still comes here, since two share a wave on AMD's chips.
DEVICE void quantize_block(const QuantizeArguments& args, i64 row, int block) {
  const i64 batch = row / args.rows;
  const char* from =
      args.from.data + index_in(args.from, batch, row % args.rows, 0) * bytes_of(kFromType);
  char* to = args.to.data + index_in(args.to, batch, row % args.rows, 0);
  const i64 start = i64{block} * args.block_columns;
  const i64 first = start + threadIdx.x % kTeamThreads * kQuantizeChunk;
  const i64 end = min(start + args.block_columns, i64{args.columns});
  wait_for_previous_kernel();
  const Chunks kept(from, first, end);
  u32 amax_bits = kept.amax_bits();
  for (i64 k = first + kAtOnce * kStep; !kByBlocks && k < end; k += kAtOnce * kStep) {
    amax_bits = max(amax_bits, Chunks(from, k, end).amax_bits());
  }
  const float scale = quantized_scale(kToType, team_maximum(amax_bits));
  kept.store(to, first, end, scale);
  for (i64 k = first + kAtOnce * kStep; !kByBlocks && k < end; k += kAtOnce * kStep) {
    Chunks(from, k, end).store(to, k, end, scale);
  }
  if (first == start && block < args.blocks) {
    args.scales[row * args.blocks + block] = scale;
  }
}

// A grid has no more blocks than turns, so each comes to the wait.
extern "C" __global__ void __launch_bounds__(kPrepareThreads)
    gemmd_quantize(const __grid_constant__ QuantizeArguments args) {
  const int turns = (args.blocks + kTeams - 1) / kTeams;  // In a row.
#ifndef PRECEDES_LIBRARY
  let_next_kernel_start();
#endif
  for (i64 i = blockIdx.x; i < i64{args.batch} * args.rows * turns; i += gridDim.x) {
    quantize_block(args, i / turns, i % turns * kTeams + threadIdx.x / kTeamThreads);
  }
}

}  // namespace gemmd::device
