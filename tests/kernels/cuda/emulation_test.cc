// The conformance suite on the CUDA device source as it is, run by the emulator in stand_in/.

#include <algorithm>
#include <array>
#include <cstdlib>

#include "gemmd/error.h"
#include "kernels/devices.h"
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

class EmulatedCuda : public Conformance {
 protected:
  // Each kernel costs a compilation, so a run takes every `step`th case unless it is narrowed.
  static std::vector<FeaturedCase> sample_of(const std::vector<FeaturedCase>& all, size_t step) {
    step = std::getenv("GEMMD_CONFORMANCE_ONLY") != nullptr ? 1 : step;
    std::vector<FeaturedCase> sample;
    for (size_t i = 0; i < all.size(); i += step) {
      sample.push_back({shrunk(all[i].call), all[i].traits});
    }
    return sample;
  }
};

TEST_P(EmulatedCuda, SmallCasesAreRight) {
  expect_all_right(best_of_each_family(*backend_, small_cases()));
}

// A band of several blocks, and a transposition whose last panel is narrower than the others.
TEST_P(EmulatedCuda, RepacksOfManyBlocksAreRight) {
  using enum Placement;
  const Problem copied = {.m = 40, .n = 24, .k = 601, .batch = 2};
  Problem transposed = {.m = 24, .n = 1290, .k = 144, .layout = Layout::kNT};
  transposed.a_dtype = transposed.b_dtype = DType::kE4M3;
  expect_all_right(
      best_of_each_family(*backend_, {{.problem = copied, .b = kOdd, .guarded = false},
                                      {.problem = transposed, .a = kPadded, .guarded = false}}));
}

TEST_P(EmulatedCuda, QuantizedCasesAreRight) {
  expect_all_right(best_of_each_family(*backend_, quantized_cases()));
}

TEST_P(EmulatedCuda, PairsOfFeaturesAreRight) {
  expect_all_right(varied_over_each_family(*backend_, sample_of(pairwise_cases(1), 4)));
}

TEST_P(EmulatedCuda, CommonCasesAreRightOverManySettings) {
  expect_all_right(varied_over_each_family(*backend_, sample_of(random_cases(1, 160, 0.7, 3), 8)));
}

TEST_P(EmulatedCuda, GroupedCasesAreRightOnAnyRouting) {
  std::vector<Case> cases = grouped_cases(std::getenv("GEMMD_CONFORMANCE_ONLY") ? 96 : 12);
  std::ranges::copy(extreme_grouped_cases(), std::back_inserter(cases));
  expect_all_right(each_candidate_in_turn(*backend_, cases));
}

TEST_P(EmulatedCuda, MixedFeaturesAreRight) {
  const int count = std::getenv("GEMMD_CONFORMANCE_ONLY") ? 90 : 8;
  expect_all_right(best_of_each_family(*backend_, mixed_cases(count, 1)));
}

// Few drawn problems suit that main loop, and its configs are seldom the first.
TEST_P(EmulatedCuda, HopperUnpacksWeightsAmongMixedFeatures) {
  const size_t count = std::getenv("GEMMD_CONFORMANCE_ONLY") ? 40 : 4;
  std::vector<Trial> trials;
  for (Case& c : mixed_cases(6000, 3)) {
    if (c.problem.group_size == 0 || trials.size() == count) {
      continue;
    }
    std::vector<Candidate> all = backend_->candidates(laid_out(c).problem);
    std::erase_if(all, [](const Candidate& one) {
      return one.config.family != "hopper" || one.config.at("widen") == 0;
    });
    if (!all.empty()) {
      c.other_tokens = {37};
      trials.push_back({c, all[c.seed % all.size()].config});
    }
  }
  expect_all_right(trials);
}

TEST_P(EmulatedCuda, HopperRunsFusedLayersInLargeTilesAndClusters) {
  expect_all_right(large_tile_trials());
}

TEST_P(EmulatedCuda, StreamKIsRightForOneTileAndForManyRounds) {
  expect_all_right(stream_k_trials());
}

TEST_P(EmulatedCuda, PingPongConsumersTakeTilesInTurn) { expect_all_right(ping_pong_trials()); }

TEST_P(EmulatedCuda, HopperWidensWeightsInRegisters) { expect_all_right(widening_trials()); }

TEST_P(EmulatedCuda, HopperAppliesBlockScalesInEachMainLoop) {
  expect_all_right(block_scale_trials());
}

TEST_P(EmulatedCuda, HopperMultipliesInt8AsItLies) { expect_all_right(int8_trials()); }

TEST_P(EmulatedCuda, MxScalesOnTheWeightsAloneCopyNothing) {
  const Sample sample(
      Case{.problem = {.m = 8, .n = 64, .k = 256, .b_dtype = DType::kE4M3, .scale = Scale::kMx},
           .scales_given = ScalesGiven::kOnlyB});
  Config config = hopper_config({1, 8, 64, 128, 1, 1, 1, 1});
  config.settings["widen"] = 1;
  const auto executable = backend_->launcher().load(backend_->build(sample.problem(), config));
  DeviceSample on_device(*backend_, sample);
  const auto workspace = backend_->allocate(executable->workspace_bytes(sample.problem()));
  const std::span bytes(workspace->data(), workspace->size_bytes());
  std::ranges::fill(bytes, std::byte{0xFF});
  executable->launch(on_device.call(), {bytes.data(), bytes.size()}, backend_->stream());
  Images after = on_device.download();
  EXPECT_EQ(sample.fault_in(after), std::nullopt);
  EXPECT_EQ(std::ranges::count(bytes, std::byte{0xFF}), bytes.size());
}

// The planes of an f32 go down to 2^-133, so they hold every bit of one from 2^-110 up.
TEST_P(EmulatedCuda, SmallF32ValuesKeepTheBitsThatTheContractStates) {
  const DType f32 = DType::kF32;
  const Problem problem =
      checked(Problem{.m = 2, .n = 1, .k = 1, .a_dtype = f32, .b_dtype = f32, .out_dtype = f32});
  const auto executable = backend_->launcher().load(
      backend_->build(problem, backend_->catalog().defaults(problem).back()));
  const auto memory = backend_->allocate(256 + executable->workspace_bytes(problem));
  auto* values = reinterpret_cast<float*>(memory->data());
  std::ranges::copy(std::array{0x1.555556p-110F, 0x1.555556p-120F, 0x1p100F}, values);
  executable->launch(
      checked(Gemm{.problem = problem, .a = {values}, .b = {values + 2}, .out = {values + 4}}),
      {memory->data() + 256, memory->size_bytes() - 256}, backend_->stream());
  EXPECT_EQ(values[4], 0x1.555556p-10F);
  EXPECT_NEAR(values[5], 0x1.555556p-20F, 0x1p-33F);
}

TEST_P(EmulatedCuda, TheSwappedPortableKernelIsRightOnAnAmpere) {
  backend_ = open_backend("cuda:1");
  expect_all_right(swapped_trials(*backend_, std::getenv("GEMMD_CONFORMANCE_ONLY") ? 60 : 4));
}

TEST_P(EmulatedCuda, Fp8IsRightOnAChipThatCannotConvertIt) {
  backend_ = open_backend("cuda:1");
  std::vector<Case> cases = small_cases();
  std::erase_if(cases, [](const Case& c) { return size_bytes(c.problem.b_dtype) != 1; });
  expect_all_right(best_of_each_family(*backend_, cases));
}

// The fault stays, as on a real device, so this runs in a process of its own.
TEST_P(EmulatedCuda, AKernelWithoutAProducerIsAFaultAndNoHang) {
  const auto run = [&] {
    const Sample sample(Case{{.m = 8, .n = 64, .k = 64}});
    Plan plan = backend_->build(sample.problem(), hopper_config({1, 8, 64, 64, 1, 1, 1, 1}));
    plan.steps.back().block_threads -= 32;
    DeviceSample on_device(*backend_, sample);
    try {
      launch_and_check(*backend_, *backend_->launcher().load(plan), sample, on_device);
    } catch (const Error& error) {
      std::fputs(error.what(), stderr);
      std::_Exit(1);
    }
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run(), testing::ExitedWithCode(1), "waits for ever");
}

INSTANTIATE_TEST_SUITE_P(On, EmulatedCuda, testing::Values("cuda:0"),
                         [](const auto&) { return "sm_90"; });

}  // namespace
}  // namespace gemmd::conformance
