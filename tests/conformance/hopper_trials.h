#pragma once

// Hopper's kernels under configs that small problems would seldom or never be given.

#include <array>
#include <vector>

#include "tests/conformance/trial.h"

namespace gemmd::conformance {

// Takes swap, tile_m, tile_n, tile_k, consumers, cluster_m, cluster_n and split_k.
Config hopper_config(const std::array<int, 8>& values);

std::vector<Trial> large_tile_trials();
std::vector<Trial> stream_k_trials();
std::vector<Trial> ping_pong_trials();
std::vector<Trial> widening_trials();
std::vector<Trial> block_scale_trials();
std::vector<Trial> int8_trials();

}  // namespace gemmd::conformance
