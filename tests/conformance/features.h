#pragma once

#include <cstdint>
#include <vector>

#include "tests/conformance/case.h"
#include "tests/conformance/pair_coverage.h"

namespace gemmd::conformance {

struct FeaturedCase {
  Case call;
  Traits traits;  // One for each feature that applies to it.
};

// The largest cases have more tiles of 256x128 than the device has `compute_units`.

// Few cases that between them have every valid pair of two features' values.
std::vector<FeaturedCase> pairwise_cases(int compute_units);

// `plainness` is the chance that a feature keeps its usual value. Plain cases reach the fast paths
// and the vendors' libraries.
std::vector<FeaturedCase> random_cases(int compute_units, int count, double plainness,
                                       uint64_t seed);

}  // namespace gemmd::conformance
