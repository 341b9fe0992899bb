#pragma once

// Finishes a tile by way of shared memory, which turns the tensor cores' layout into rows of the
// output, and lets the blocks that split K add up their shares in a fixed order.

#include "epilogue.cuh"
#include "synchronize.cuh"
#include "tiles.cuh"

namespace gemmd::device {

// The blocks that hold shares of one tile have ranks first, first + stride, and so on.
struct Sharers {
  int count = 1;
  int own = 0;
  int first_rank = 0;
  int rank_stride = 0;
};

class SumTile {
 public:
  DEVICE explicit SumTile(char* memory) : sums_(reinterpret_cast<float*>(memory)) {}

  // Takes a warp's row of fragments, whose corner is at (p, q) in the tile.
  template <int kCount>
  DEVICE void put(const float (&fragments)[kCount], int p, int q) {
#pragma unroll
    for (int i = 0; i < kCount; i += 2) {
      const int row = p + fragment_row(i);
      const int column = q + fragment_column(i);
      if constexpr (kSwap) {
        sums_[column * kPitch + row] = fragments[i];
        sums_[(column + 1) * kPitch + row] = fragments[i + 1];
      } else {
        *reinterpret_cast<float2*>(sums_ + row * kPitch + column) = {fragments[i],
                                                                     fragments[i + 1]};
      }
    }
  }

  // Takes the sums of A's rows, which every column of the fragment holds. They go in the padding.
  DEVICE void put_row_sums(const float (&fragment)[4], int p) {
    if (threadIdx.x % 4 == 0) {
      sums_[(p + fragment_row(0)) * kPitch + kTileN] = fragment[0];
      sums_[(p + fragment_row(2)) * kPitch + kTileN] = fragment[2];
    }
  }

  // The block's first kThreads threads call this, once every sharer's sums are visible.
  template <int kThreads>
  DEVICE void finish(const GemmArguments& gemm, Epilogue& epilogue, Tile tile,
                     Sharers sharers) const {
    const int rows = min(kTileM, gemm.m - tile.m());
    const int first = threadIdx.x + sharers.own * kThreads;
    const int step = sharers.count * kThreads;
#pragma unroll 2
    for (int i = first; i < rows * (kTileN / 4); i += step) {
      const int row = i / (kTileN / 4);
      const int column = i % (kTileN / 4) * 4;
      finish_four(epilogue, total(row, column, sharers), tile.m() + row, tile.n() + column);
    }
    if (kHasBiasGrad && tile.n() == 0) {
      for (int row = first; row < rows; row += step) {
        epilogue.store_bias_grad(total(row, kTileN, sharers).x, tile.m() + row);
      }
    }
    epilogue.publish_amax();
  }

 private:
  static constexpr int kPitch = kTileN + (kSwap ? kSwappedSumPadding : kSumPadding);

  DEVICE float4 total(int row, int column, Sharers sharers) const {
    const float* own = sums_ + row * kPitch + column;
#if __CUDA_ARCH__ >= 900
    if (sharers.count > 1) {
      float4 shares[kMaxSplitK] = {};
#pragma unroll
      for (int i = 0; i < kMaxSplitK; ++i) {
        if (i < sharers.count) {
          const int rank = sharers.first_rank + i * sharers.rank_stride;
          shares[i] = load_from_cluster(address_in_block(shared_address(own), rank));
        }
      }
      float4 sum = {};
#pragma unroll
      for (const float4& share : shares) {
        sum = {sum.x + share.x, sum.y + share.y, sum.z + share.z, sum.w + share.w};
      }
      return sum;
    }
#endif
    return *reinterpret_cast<const float4*>(own);
  }

  static DEVICE void finish_four(Epilogue& epilogue, float4 sums, int m, int n) {
    float values[4] = {sums.x, sums.y, sums.z, sums.w};
    Epilogue::Line columns[4];
    float earlier[4];
    const Epilogue::Line row = epilogue.row(m);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      columns[i] = epilogue.column(n + i);
      earlier[i] = epilogue.earlier(m, n + i);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      values[i] = epilogue.finish(values[i], row, columns[i], earlier[i], m, n + i);
    }
    char* address = epilogue.out_address(m, n);
    if (epilogue.covers(m, n + 3) && reinterpret_cast<u64>(address) % (4 * kOutBytes) == 0) {
      store_vector<kOutType>(address, values);
      return;
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (epilogue.covers(m, n + i)) {
        store(kOutType, address, i, values[i]);
      }
    }
  }

  float* sums_;
};

}  // namespace gemmd::device
