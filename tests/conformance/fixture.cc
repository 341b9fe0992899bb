#include "tests/conformance/fixture.h"

#include <fmt/core.h>

#include <cstdlib>

#include "kernels/devices.h"
#include "tests/conformance/runner.h"

namespace gemmd::conformance {

std::unique_ptr<Backend> open_gpu() {
  const std::string first = visible_devices().front();
  const char* code_cache = std::getenv("GEMMD_CONFORMANCE_CODE_CACHE");
  return first == "cpu" ? nullptr : open_backend(first, code_cache != nullptr ? code_cache : "");
}

void Conformance::SetUp() {
  const std::string device = GetParam();
  backend_ = device == "Gpu" ? open_gpu() : open_backend(device == "Cpu" ? "cpu" : device);
  if (!backend_) {
    GTEST_SKIP() << "there is no GPU";
  }
}

void Conformance::expect_all_right(std::vector<Trial> trials) {
  ASSERT_FALSE(trials.empty());
  const Report report = run_trials(*backend_, std::move(trials));
  for (const auto& [family, tally] : report.families) {
    fmt::print(
        "{}: {} failed, {} passed, {} refused; at other token counts {} passed, {} refused\n",
        family, tally.failed, tally.passed, tally.refused, tally.passed_at_other_tokens,
        tally.refused_at_other_tokens);
    EXPECT_EQ(tally.failed, 0) << family;
    if (!report.narrowed && family != backend_->catalog().vendor_family()) {
      EXPECT_LE(3 * tally.refused, tally.passed + tally.failed) << family;
      EXPECT_LE(tally.refused_at_other_tokens, 2 * tally.passed_at_other_tokens) << family;
    }
  }
}

}  // namespace gemmd::conformance
