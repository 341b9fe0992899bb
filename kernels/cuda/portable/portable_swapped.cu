// The portable family's kernel for few tokens and for narrow weights. The weights are the tensor
// cores' lhs, of 16 lines, and the tokens their rhs, of 8. Warps and blocks share a tile's K.

#include "portable_ring.cuh"
#include "portable_split_k.cuh"
#include "unpack.cuh"

namespace gemmd::device {

constexpr int kWarpsN = kThreads / 32 / kWarpsK;
constexpr int kWarpColumns = kTileN / kWarpsN;
constexpr int kWarpDepth = kTileK / kWarpsK;
static_assert(kSwap && kPlanes == 1 && kScale != kBlockScale && !kHasBiasGrad);
static_assert(kWarpColumns % 16 == 0 && kWarpDepth % kMmaDepth == 0 && kTileM % 8 == 0);

// A part is a band of 16 lines of one weight. Each warp has some, over its share of every stage.
constexpr int kParts = kWeights * kWarpColumns / 16;

using Packed = PackedFragments<1>;

class Warp {
 public:
  DEVICE Warp(const GemmArguments& gemm, Tile tile, bool has_passes)
      : column_(threadIdx.x / 32 % kWarpsN * kWarpColumns), share_(threadIdx.x / 32 / kWarpsN) {
#pragma unroll
    for (int weight = 0; weight < kWeights; ++weight) {
      factors_[weight] =
          kUnpacks && has_passes ? Packed::factor(gemm, weight, tile.batch, tile.n()) : 1;
    }
  }

  // The tensor cores truncate as they add, so each stage's sums are added in FP32.
  DEVICE void multiply(const char* stage) {
    Accumulator block[kParts][kTileM / 2] = {};
#pragma unroll
    for (int k = 0; k < kWarpDepth; k += kMmaDepth) {
      u32 a[(kTileM + 15) / 16][4];
#pragma unroll
      for (int line = 0; line < kTileM; line += 16) {
        TileOfA::read(a[line / 16], shared_address(stage), line, share_ * kWarpDepth + k);
      }
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        u32 b[4];
        read_part(b, stage, part, k);
#pragma unroll
        for (int j = 0; j < kTileM / 8; ++j) {
          mma(block[part] + 4 * j, b, a[j / 2][j % 2], a[j / 2][j % 2 + 2]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kParts * kTileM / 2; ++i) {
      sums_[i % kParts][i / kParts] += block[i % kParts][i / kParts];
    }
  }

  DEVICE void put(const SumTile& sum_tile) const {
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const int first_row = (share_ * kWeights + part % kWeights) * kTileM;
#pragma unroll
      for (int i = 0; i < kTileM / 2; ++i) {
        *sum_tile.at(first_row + fragment_column(i), line_of(part) + fragment_row(i)) =
            sums_[part][i] * factors_[part % kWeights];
      }
    }
  }

 private:
  DEVICE int line_of(int part) const { return column_ + part / kWeights * 16; }

  DEVICE void read_part(u32 (&fragment)[4], const char* stage, int part, int k) const {
    const char* weights = stage + offset_of_weight(part % kWeights);
    const int depth = share_ * kWarpDepth + k;
    if constexpr (kUnpacks) {
      using Codes = CodeTile<kCodeBits>;
      const auto codes = [&](int at) { return Codes::codes(weights, line_of(part), at); };
      Packed(codes, weights + Codes::kCodeBytes, line_of(part), depth).unpack(&fragment);
    } else if constexpr (kLhsType != kRhsType) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        fragment[i] = int8_values(TileOfB::fragment_pair(weights, line_of(part), depth, i));
      }
    } else {
      TileOfB::read(fragment, shared_address(weights), line_of(part), depth);
    }
  }

  int column_;
  int share_;
  float sums_[kParts][kTileM / 2] = {};
  float factors_[kWeights];
};

extern "C" __global__ void __launch_bounds__(kThreads, 2)
    gemmd_portable_swapped(const __grid_constant__ Arguments gemm,
                           const __grid_constant__ Schedule schedule, char* workspace) {
  extern __shared__ __align__(128) char shared[];
  const Divisor& splits = schedule.split_k;
  const TileScheduler<TileShape<kTileK>> scheduler(
      gemm, schedule,
      {splits.remainder(blockIdx.x), splits.quotient(blockIdx.x), splits.quotient(gridDim.x)});
  if constexpr (kGrouping != kUngrouped) {
    wait_for_previous_kernel();
  }
  auto work = scheduler.first_work();
  const Members members(gemm, scheduler.enter_group(work));
  const Tile tile = work.tile;
  if (members.is_idle()) {
    return;
  }
  const StageRing ring(gemm, members, tile, work.first_k_block, work.k_blocks,
                       shared_address(shared));
  if constexpr (kGrouping == kUngrouped && __CUDA_ARCH__ >= 900) {
    ring.prefetch_weights();
  }
  wait_for_previous_kernel();
  if (gemm.n == 0) {  // Such a weight has no scales to read.
    return;
  }

  // Multiply. The next kernel may ask for its weights once all of these have been asked for.
  ring.fill();
  Warp warp(gemm, tile, work.k_blocks > 0);
#pragma unroll 1
  for (int pass = 0; pass < work.k_blocks; ++pass) {
    const char* stage = shared + ring.enter(pass);
    if (pass + kStages >= work.k_blocks) {
      let_next_kernel_start();
    }
    warp.multiply(stage);
  }

  // Finish, with the sums in the place of the stages.
  const SumTile sum_tile(shared);
  Epilogue epilogue(gemm, tile.batch, sibling_of(gemm, tile.n()).end_column);
  __syncthreads();
  warp.put(sum_tile);
  if (add_shares(sum_tile, min(kTileM, members.end_m() - tile.m()), scheduler.position().split,
                 splits.value(), workspace)) {
    sum_tile.finish(gemm, members, epilogue, tile);
    epilogue.publish_amax();
  }
}

}  // namespace gemmd::device
