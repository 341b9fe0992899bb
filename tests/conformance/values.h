#pragma once

#include <cstdint>

#include "gemmd/gemm.h"
#include "tests/conformance/case.h"

namespace gemmd::conformance {

float alpha_of(const Case& c);

// About how large an output's values are when nothing cancels.
double typical_size(const Case& c, Role output);

// A byte that makes NaN of the operand's elements.
std::byte nan_byte(const Problem& problem, Role role);

// Writes every element of a call on the host. Scales are never 1, and the bias and C are as large
// as the sums, so that leaving any of them out shows.
void write_values(const Case& c, const Gemm& gemm, uint64_t seed);

// Calls visit(first) with the index of the first element of each stored row.
template <class Visit>
void for_each_row(const Gemm& gemm, Role role, const Visit& visit) {
  const Extent extent = extent_of(gemm.problem, role);
  for (int64_t batch = 0; batch < extent.batch && !extent.empty(); ++batch) {
    for (int64_t row = 0; row < extent.rows; ++row) {
      visit(batch * gemm[role].batch_stride + row * gemm[role].pitch);
    }
  }
}

}  // namespace gemmd::conformance
