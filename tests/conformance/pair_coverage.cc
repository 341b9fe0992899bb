#include "tests/conformance/pair_coverage.h"

#include <algorithm>

namespace gemmd::conformance {

int PairCoverage::gain(std::span<const int> traits) const {
  int count = 0;
  for (size_t i = 0; i < traits.size(); ++i) {
    count += gain(traits.subspan(i, 1), traits.subspan(i));
  }
  return count;
}

int PairCoverage::gain(std::span<const int> left, std::span<const int> right) const {
  int count = 0;
  for (const size_t x : left) {
    for (const size_t y : right) {
      count += x >= seen_.size() || y >= seen_[x].size() || seen_[x][y] == 0 ? 1 : 0;
    }
  }
  return count;
}

void PairCoverage::add(std::span<const int> left, std::span<const int> right) {
  for (const size_t x : left) {
    seen_.resize(std::max(seen_.size(), x + 1));
    for (const size_t y : right) {
      seen_[x].resize(std::max(seen_[x].size(), y + 1));
      seen_[x][y] = 1;
    }
  }
}

}  // namespace gemmd::conformance
