#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <vector>

#include "tests/conformance/trial.h"

namespace gemmd::conformance {

// Runs on "Cpu", on a device by its name, or on the first "Gpu", skipping if there is none.
// Compiled kernels are kept in the folder GEMMD_CONFORMANCE_CODE_CACHE, if that is set.
class Conformance : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override;

  int compute_units() const { return backend_->catalog().device().compute_units; }

  // Fails if any trial does, or if our families refuse so many that the run shows little.
  void expect_all_right(std::vector<Trial> trials);

  std::unique_ptr<Backend> backend_;
};

// Null if there is no GPU.
std::unique_ptr<Backend> open_gpu();

}  // namespace gemmd::conformance
