#pragma once

#include <array>
#include <cstdint>

#include "gemmd/gemm.h"
#include "kernels/core/rounding.h"

namespace gemmd {

// One of the weights whose products lie side by side in the output, as q, k and v do.
struct Sibling {
  Role weight;
  Role bias;
  int64_t first_column;
  int64_t columns;
};

// B is the first. Those that the problem lacks have no columns.
constexpr std::array<Sibling, 3> siblings_of(const Problem& p) {
  const int64_t own = p.n - p.n2 - p.n3;
  return {{{Role::kB, Role::kBias, 0, own},
           {Role::kB2, Role::kBias2, own, p.n2},
           {Role::kB3, Role::kBias3, own + p.n2, p.n3}}};
}

// The one that has this weight or bias. A gate and its bias cover the same columns as B.
constexpr Sibling sibling_with(const Problem& problem, Role role) {
  const std::array<Sibling, 3> all = siblings_of(problem);
  for (const Sibling& sibling : all) {
    if (sibling.weight == role || sibling.bias == role) {
      return sibling;
    }
  }
  return all.front();
}

// The same output from one weight.
constexpr Problem without_siblings(Problem problem) {
  problem.n2 = problem.n3 = 0;
  return problem;
}

// Where no tile spans two siblings.
inline int64_t tiles_across(const Problem& problem, int64_t tile_n) {
  int64_t tiles = 0;
  for (const Sibling& sibling : siblings_of(problem)) {
    tiles += ceil_div(sibling.columns, tile_n);
  }
  return tiles;
}

// Whether each sibling starts at a multiple of so many columns.
constexpr bool siblings_align(const Problem& p, int64_t columns) {
  return p.n2 == 0 || ((p.n - p.n2 - p.n3) % columns == 0 && (p.n3 == 0 || p.n2 % columns == 0));
}

// How many weights each output is summed from: B or a sibling, and the gate.
constexpr int products_of(const Problem& problem) { return problem.gate ? 2 : 1; }

}  // namespace gemmd
