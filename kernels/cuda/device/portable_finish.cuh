#pragma once

// Finishes a tile by way of shared memory, which turns the tensor cores' layout into rows of the
// output.

#include "epilogue.cuh"
#include "tiles.cuh"

namespace gemmd::device {

class SumTile {
 public:
  DEVICE explicit SumTile(char* memory) : sums_(reinterpret_cast<float*>(memory)) {}

  // Takes a warp's row of fragments, whose corner is at (p, q) in the tile.
  template <int kCount>
  DEVICE void put(const float (&fragments)[kCount], int p, int q) {
#pragma unroll
    for (int i = 0; i < kCount; i += 2) {
      float* pair = sums_ + (p + fragment_row(i)) * kPitch + q + fragment_column(i);
      *reinterpret_cast<float2*>(pair) = {fragments[i], fragments[i + 1]};
    }
  }

  // Each thread finishes four columns of some rows, once all have put theirs.
  DEVICE void finish(const GemmArguments& gemm, Epilogue& epilogue, Tile tile) const {
    constexpr int kQuads = kTileN / 4;
    static_assert(kThreads % kQuads == 0);
    const int column = threadIdx.x % kQuads * 4;
    const int n = tile.n() + column;
    if (n >= gemm.n) {
      return;
    }
    const Epilogue::Line columns[4] = {epilogue.column(n), epilogue.column(n + 1),
                                       epilogue.column(n + 2), epilogue.column(n + 3)};
    const int rows = min(kTileM, gemm.m - tile.m());
#pragma unroll 2
    for (int row = threadIdx.x / kQuads; row < rows; row += kThreads / kQuads) {
      const float4 sums = *reinterpret_cast<const float4*>(sums_ + row * kPitch + column);
      finish_four(epilogue, sums, columns, tile.m() + row, n);
    }
  }

 private:
  static constexpr int kPitch = kTileN + kSumPadding;

  static DEVICE void finish_four(Epilogue& epilogue, float4 sums,
                                 const Epilogue::Line (&columns)[4], int m, int n) {
    float values[4] = {sums.x, sums.y, sums.z, sums.w};
    float earlier[4];
    const Epilogue::Line row = epilogue.row(m);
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
