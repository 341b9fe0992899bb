#pragma once

// Which tile comes when, and where a thread's sums lie within it.

#include "formats.cuh"
#include "settings.h"

namespace gemmd::device {

constexpr int kTileM = kSwap ? kTileQ : kTileP;
constexpr int kTileN = kSwap ? kTileP : kTileQ;

struct Tile {
  int batch;
  int p;  // Its first row and column, in the tensor cores' terms.
  int q;

  DEVICE int m() const { return kSwap ? q : p; }
  DEVICE int n() const { return kSwap ? p : q; }
};

// Clusters walk the output in bands along P, back and forth along Q, so that those that
// run together read few distinct parts of A and B, and a band starts where the last one left L2.
DEVICE Tile tile_at(const Schedule& schedule, u32 index, int p_in_cluster, int q_in_cluster) {
  const TileOrder& order = schedule.order;
  const u32 batch = order.matrix.quotient(index);
  const u32 band = order.band.quotient(order.matrix.remainder(index));
  const u32 in_band = order.band.remainder(order.matrix.remainder(index));
  const Divisor height = band < order.full_bands ? order.height : order.last_height;
  const u32 p = band * order.height.value() + height.remainder(in_band);
  const u32 across = height.quotient(in_band);
  const u32 q = band % 2 == 0 ? across : schedule.clusters_q - 1 - across;
  return {static_cast<int>(batch), static_cast<int>(p * schedule.cluster_p + p_in_cluster) * kTileP,
          static_cast<int>(q * schedule.cluster_q + q_in_cluster) * kTileQ};
}

// A warp holds sums in pieces of 16 rows by 8 columns, four to a thread. These place sum `i` of a
// row of such pieces.
DEVICE int fragment_row(int i) { return threadIdx.x % 32 / 4 + i / 2 % 2 * 8; }
DEVICE int fragment_column(int i) { return threadIdx.x % 4 * 2 + i % 2 + i / 4 * 8; }

// A wide type is multiplied as kPlanes bf16 planes of falling weight. The products that matter are
// those whose plane numbers add up to less than kPlanes. They come smallest first, since the tensor
// cores truncate what they add to a larger sum.
constexpr int kProducts = kPlanes * (kPlanes + 1) / 2;

struct PlanePair {
  int p;
  int q;
};

constexpr PlanePair planes_of(int product) {
  int order = kPlanes - 1;
  while (product > order) {
    product -= order + 1;
    --order;
  }
  return {product, order - product};
}

}  // namespace gemmd::device
