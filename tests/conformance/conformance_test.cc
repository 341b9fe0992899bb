// Every kernel family of every backend against the float64 reference.

#include <cstdlib>
#include <set>

#include "tests/conformance/fixture.h"
#include "tests/conformance/grouped_cases.h"
#include "tests/conformance/hopper_trials.h"
#include "tests/conformance/layout.h"
#include "tests/conformance/mixed_cases.h"
#include "tests/conformance/named_cases.h"
#include "tests/conformance/selection.h"
#include "tests/conformance/swapped_trials.h"

namespace gemmd::conformance {
namespace {

uint64_t chosen_seed() {
  const char* seed = std::getenv("GEMMD_CONFORMANCE_SEED");
  return seed != nullptr ? std::stoull(seed) : 2;
}

TEST_P(Conformance, SmallCasesAreRight) {
  expect_all_right(best_of_each_family(*backend_, small_cases()));
}

TEST_P(Conformance, NamedCasesAreRight) {
  expect_all_right(best_of_each_family(*backend_, named_cases()));
}

TEST_P(Conformance, QuantizedCasesAreRight) {
  expect_all_right(best_of_each_family(*backend_, quantized_cases()));
}

TEST_P(Conformance, EveryPairOfFeaturesIsRight) {
  expect_all_right(varied_over_each_family(*backend_, pairwise_cases(compute_units())));
}

TEST_P(Conformance, PairsOfSettingsAreRight) {
  const auto cases = random_cases(compute_units(), 160, 0.85, chosen_seed() + 1);
  // A GPU's kernels have many more settings.
  const int most_trials = backend_->catalog().device().kind == DeviceKind::kCpu ? 80 : 400;
  const std::vector<Trial> trials = covering_settings(*backend_, cases, most_trials);
  std::set<std::string> tried;
  for (const Trial& trial : trials) {
    tried.insert(trial.config.family);
  }
  for (const std::string& family : backend_->catalog().families()) {
    EXPECT_TRUE(tried.contains(family)) << family << " has no candidate for any case";
  }
  expect_all_right(trials);
}

TEST_P(Conformance, RandomCasesAreRight) {
  const auto cases = random_cases(compute_units(), 24, 0.5, chosen_seed());
  expect_all_right(varied_over_each_family(*backend_, cases));
}

TEST_P(Conformance, GroupedCasesAreRightOnAnyRouting) {
  std::vector<Case> cases = grouped_cases(144);
  std::ranges::copy(extreme_grouped_cases(), std::back_inserter(cases));
  expect_all_right(each_candidate_in_turn(*backend_, cases));
}

TEST_P(Conformance, AnyAcceptedMixOfFeaturesIsRight) {
  // On a GPU nearly every case has a kernel to compile.
  const int count = backend_->catalog().device().kind == DeviceKind::kCpu ? 1000 : 150;
  expect_all_right(each_candidate_in_turn(*backend_, mixed_cases(count, chosen_seed())));
}

TEST_P(Conformance, HopperIsRightUnderRareConfigs) {
  if (!backend_->catalog().fingerprint("hopper")) {
    GTEST_SKIP() << "the device has no Hopper family";
  }
  for (const auto trials : {large_tile_trials, stream_k_trials, ping_pong_trials, widening_trials,
                            block_scale_trials, int8_trials}) {
    expect_all_right(trials());
  }
}

TEST_P(Conformance, TheSwappedPortableKernelIsRight) {
  if (!backend_->catalog().fingerprint("portable")) {
    GTEST_SKIP() << "the device has no portable family";
  }
  expect_all_right(swapped_trials(*backend_, 40));
}

TEST_P(Conformance, DefaultsEndInAKernelOfOursThatTakesTheCall) {
  constexpr size_t kLaunchedRandomCases = 16;
  const Catalog& catalog = backend_->catalog();
  std::vector<Case> cases = empty_cases();
  const size_t launched = cases.size() + kLaunchedRandomCases;
  for (const FeaturedCase& c : random_cases(compute_units(), 300, 0.2, chosen_seed() + 2)) {
    cases.push_back(c.call);
  }
  std::vector<Trial> trials;
  for (const Case& c : cases) {
    const Problem problem = laid_out(c).problem;
    const std::vector<Config> defaults = catalog.defaults(problem);
    ASSERT_FALSE(defaults.empty()) << to_string(c);
    EXPECT_NE(defaults.back().family, catalog.vendor_family()) << to_string(c);
    EXPECT_EQ(catalog.refusal(problem, defaults.back()), std::nullopt) << to_string(c);
    if (trials.size() < launched) {
      trials.push_back({c, defaults.back(), true});
    }
  }
  expect_all_right(trials);
}

INSTANTIATE_TEST_SUITE_P(On, Conformance, testing::Values("Cpu", "Gpu"),
                         [](const auto& device) { return std::string(device.param); });

}  // namespace
}  // namespace gemmd::conformance
