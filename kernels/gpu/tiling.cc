#include "kernels/gpu/tiling.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "kernels/core/grouping.h"
#include "kernels/core/rounding.h"
#include "kernels/core/siblings.h"
#include "kernels/gpu/step.h"

namespace gemmd::gpu {
namespace {

int64_t clusters_m(const Tiling& tiling, const Problem& problem) {
  if (has_row_groups(problem)) {
    return group_slots(problem, tiling.cluster_rows());
  }
  return ceil_div(problem.m, tiling.cluster_rows());
}

// With no columns there is still a bias gradient to write.
int64_t clusters_n(const Tiling& tiling, const Problem& problem) {
  return ceil_div(std::max<int64_t>(tiles_across(problem, tiling.tile_n), 1), tiling.cluster_n);
}

device::TileOrder tile_order(unsigned clusters_lhs, unsigned clusters_rhs, unsigned group) {
  using device::Divisor;
  const Divisor height(std::min(group, clusters_lhs));
  return {.matrix = Divisor(clusters_lhs * clusters_rhs),
          .panel = Divisor(height.value() * clusters_rhs),
          .height = height,
          .last_height = Divisor(height.remainder(clusters_lhs)),
          .full_panels = height.quotient(clusters_lhs)};
}

}  // namespace

int64_t group_slots(const Problem& problem, int64_t tile_m) {
  const int64_t rows = grouped_count(problem);
  return has_row_groups(problem) ? std::min(rows, (rows + problem.batch * (tile_m - 1)) / tile_m)
                                 : problem.batch;
}

int64_t cluster_count(const Tiling& tiling, const Problem& problem) {
  return clusters_m(tiling, problem) * clusters_n(tiling, problem) *
         (has_row_groups(problem) ? 1 : problem.batch);
}

std::optional<std::string> tiling_refusal(const Tiling& tiling, const Problem& problem) {
  for (const Role role : {Role::kA, Role::kB}) {
    if (auto reason = misalignment(problem, role)) {
      return reason;
    }
  }
  if (has_row_groups(problem) &&
      clusters_m(tiling, problem) * tiling.cluster_rows() > std::numeric_limits<int>::max()) {
    return "the call's groups may have more rows in their tiles than one launch can number";
  }
  if (const int64_t tiles = cluster_count(tiling, problem);
      tiles > std::numeric_limits<int>::max() / tiling.split_k) {
    return fmt::format("the call has {} tiles, more than one launch can number", tiles);
  }
  return std::nullopt;
}

device::Schedule schedule_of(const Tiling& tiling, const Problem& problem) {
  const auto along_m = static_cast<int>(clusters_m(tiling, problem));
  const auto along_n = static_cast<int>(clusters_n(tiling, problem));
  const int along_lhs = tiling.swap ? along_n : along_m;
  const int along_rhs = tiling.swap ? along_m : along_n;
  return {.clusters_lhs = along_lhs,
          .clusters_rhs = along_rhs,
          .cluster_lhs = tiling.cluster_lhs(),
          .cluster_rhs = tiling.cluster_rhs(),
          .split_k = device::Divisor(tiling.split_k),
          .order = has_row_groups(problem) ? tile_order(along_m, along_n, tiling.group)
                                           : tile_order(along_lhs, along_rhs, tiling.group)};
}

}  // namespace gemmd::gpu
