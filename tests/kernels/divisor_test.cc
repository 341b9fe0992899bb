#include <gtest/gtest.h>

#include <random>

#include "kernels/gpu/device/arguments.h"

namespace gemmd::device {
namespace {

TEST(Divisor, AgreesWithDivisionBelowTwoToThe31) {
  constexpr unsigned kLargest = (1U << 31) - 1;
  std::mt19937 random(1);
  for (unsigned i = 1; i < 20'000; ++i) {
    const unsigned value = i < 5000 ? i : (random() & kLargest) / (1U << i % 20) + 1;
    const Divisor divisor(value);
    const unsigned last_multiple = kLargest / value * value;
    for (const unsigned n : {0U, value - 1, value & kLargest, (last_multiple - 1) & kLargest,
                             last_multiple, kLargest}) {
      ASSERT_EQ(divisor.quotient(n), n / value) << n << " / " << value;
      ASSERT_EQ(divisor.remainder(n), n % value) << n << " % " << value;
    }
  }
}

}  // namespace
}  // namespace gemmd::device
