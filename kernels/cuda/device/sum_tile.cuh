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

  // Each of the block's first kThreads threads finishes four columns of some rows. It should fetch
  // what these contribute early.
  static DEVICE void fetch_columns(Epilogue::Line (&columns)[4], const Epilogue& epilogue,
                                   Tile tile) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      columns[i] = epilogue.column(tile.n() + own_column() + i);
    }
  }

  // Those threads call this once every sharer's sums are visible.
  template <int kThreads>
  DEVICE void finish(const GemmArguments& gemm, Epilogue& epilogue,
                     const Epilogue::Line (&columns)[4], Tile tile, Sharers sharers) const {
    constexpr int kRowsAbreast = kThreads / kQuads;
    constexpr int kAtOnce = kTileM >= 8 * kRowsAbreast ? 4 : kTileM >= 4 * kRowsAbreast ? 2 : 1;
    const int rows = min(kTileM, gemm.m - tile.m());
    const int first = threadIdx.x / kQuads * sharers.count + sharers.own;
    const int step = kRowsAbreast * sharers.count;
    const int n = tile.n() + own_column();
    const bool takes_part = threadIdx.x < kRowsAbreast * kQuads && n < gemm.n;
    for (int row = first; takes_part && row < rows; row += kAtOnce * step) {
      Epilogue::Line lines[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        lines[i] = epilogue.row(tile.m() + row + i * step);
      }
      float4 totals[kAtOnce];
      add_up(totals, row, step, rows, own_column(), sharers);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (row + i * step < rows) {
          finish_four(epilogue, totals[i], lines[i], columns, tile.m() + row + i * step, n);
        }
      }
    }
    if (kHasBiasGrad && tile.n() == 0) {
      for (int row = threadIdx.x * sharers.count + sharers.own; row < rows;
           row += kThreads * sharers.count) {
        float4 total[1];
        add_up(total, row, 0, rows, kTileN, sharers);
        epilogue.store_bias_grad(total[0].x, tile.m() + row);
      }
    }
    epilogue.publish_amax();
  }

 private:
  static constexpr int kPitch = kTileN + (kSwap ? kSwappedSumPadding : kSumPadding);
  static constexpr int kQuads = kTileN / 4;

  static DEVICE int own_column() { return threadIdx.x % kQuads * 4; }

  DEVICE float4 share(int row, int column, Sharers sharers, int sharer) const {
    const float* own = sums_ + row * kPitch + column;
#if __CUDA_ARCH__ >= 900
    if (sharer != sharers.own) {
      const int rank = sharers.first_rank + sharer * sharers.rank_stride;
      return load_from_cluster(address_in_block(shared_address(own), rank));
    }
#endif
    return *reinterpret_cast<const float4*>(own);
  }

  // Keeps eight loads in flight, since another block's memory is far away.
  template <int kRows>
  DEVICE void add_up(float4 (&totals)[kRows], int row, int step, int rows, int column,
                     Sharers sharers) const {
    constexpr int kSharers = 8 / kRows;
#pragma unroll
    for (float4& total : totals) {
      total = {};
    }
    for (int first = 0; first < sharers.count; first += kSharers) {
      float4 shares[kSharers * kRows] = {};
#pragma unroll
      for (int i = 0; i < kSharers * kRows; ++i) {
        if (first + i / kRows < sharers.count && row + i % kRows * step < rows) {
          shares[i] = share(row + i % kRows * step, column, sharers, first + i / kRows);
        }
      }
#pragma unroll
      for (int i = 0; i < kSharers * kRows; ++i) {
        float4& sum = totals[i % kRows];
        sum = {sum.x + shares[i].x, sum.y + shares[i].y, sum.z + shares[i].z, sum.w + shares[i].w};
      }
    }
  }

  static DEVICE void finish_four(Epilogue& epilogue, float4 sums, Epilogue::Line row,
                                 const Epilogue::Line (&columns)[4], int m, int n) {
    float values[4] = {sums.x, sums.y, sums.z, sums.w};
    float earlier[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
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
