#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "gemmd/problem.h"
#include "kernels/gpu/device/arguments.h"

namespace gemmd::gpu {

// How a kernel divides a product among its blocks: the host's half of device/scheduler.h.
struct Tiling {
  int tile_m = 0;
  int tile_n = 0;
  int swap = 0;       // Whether B, not A, is the tensor cores' left operand.
  int cluster_m = 1;  // How many tiles share their loads.
  int cluster_n = 1;
  int split_k = 1;  // How many blocks share a tile.
  int group = 1;    // The height of a panel, in clusters; see device::TileOrder.

  int tile_lhs() const { return swap ? tile_n : tile_m; }
  int tile_rhs() const { return swap ? tile_m : tile_n; }
  int cluster_lhs() const { return swap ? cluster_n : cluster_m; }
  int cluster_rhs() const { return swap ? cluster_m : cluster_n; }
  int cluster_rows() const { return tile_m * cluster_m; }
  int cluster_blocks() const { return cluster_m * cluster_n * split_k; }
};

// The most tiles along M that any routing of a grouped problem can need, or where its groups divide
// K, their count.
int64_t group_slots(const Problem& problem, int64_t tile_m);

// The size of a grid with a cluster for every tile. With fewer, each takes several in turn.
int64_t cluster_count(const Tiling& tiling, const Problem& problem);

// What every tiled kernel refuses: an unaligned A or B, and more tiles than it can number.
std::optional<std::string> tiling_refusal(const Tiling& tiling, const Problem& problem);

// For a problem that is not refused.
device::Schedule schedule_of(const Tiling& tiling, const Problem& problem);

}  // namespace gemmd::gpu
