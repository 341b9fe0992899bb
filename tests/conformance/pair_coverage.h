#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace gemmd::conformance {

// A trait is one value of a feature or a setting. Traits are numbered from 0.
using Traits = std::vector<int>;

// Which traits have been seen together. A trait also pairs with itself.
class PairCoverage {
 public:
  // How many pairs within `traits` are new.
  int gain(std::span<const int> traits) const;
  // Likewise with one trait from each side.
  int gain(std::span<const int> left, std::span<const int> right) const;

  void add(std::span<const int> left, std::span<const int> right);
  void add(std::span<const int> traits) { add(traits, traits); }

 private:
  std::vector<std::vector<uint8_t>> seen_;
};

}  // namespace gemmd::conformance
