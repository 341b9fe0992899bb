// What the CUDA families offer and refuse, which needs neither a GPU nor a compiler.

#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "kernels/cuda/portable/step.h"
#include "kernels/cuda/runtime/families.h"
#include "kernels/gpu/step.h"
#include "tests/kernels/cuda/absent_gpu.h"

namespace gemmd::cuda {
namespace {

using testing::HasSubstr;
using testing::Optional;

class CudaFamilies : public testing::Test {
 protected:
  static Config guess_for(const Problem& problem) {
    return hopper_family(absent_gpu("sm_90"))->guesses(checked(problem)).at(0).config;
  }

  std::unique_ptr<GpuCatalog> catalog_ = catalog_for(absent_gpu("sm_90"));
  std::unique_ptr<Family> hopper_ = hopper_family(absent_gpu("sm_90"));
  Problem large_ = checked(Problem{.m = 4096, .n = 4096, .k = 4096});
};

TEST_F(CudaFamilies, EveryCandidateIsAcceptedOnceAndFewAreShortlisted) {
  for (const int64_t m : {1, 100, 5000}) {
    const Problem problem = checked(Problem{.m = m, .n = 3000, .k = 2048});
    const std::vector<Candidate> candidates = hopper_->candidates(problem);
    std::set<Config> distinct;
    for (const Candidate& candidate : candidates) {
      ASSERT_EQ(catalog_->refusal(problem, candidate.config), std::nullopt);
      distinct.insert(candidate.config);
    }
    EXPECT_EQ(distinct.size(), candidates.size());
    EXPECT_TRUE(std::ranges::is_sorted(candidates, {}, &Candidate::estimate_us));
    EXPECT_THAT(std::ranges::count(candidates, true, &Candidate::shortlisted),
                testing::AllOf(testing::Ge(4), testing::Le(40)));
  }
}

TEST_F(CudaFamilies, FewTokensSwapTheOperandsAndFewTilesSplitK) {
  EXPECT_EQ(guess_for({.m = 8, .n = 8192, .k = 2048}).at("swap"), 1);
  EXPECT_GT(guess_for({.m = 8, .n = 512, .k = 16384}).at("split_k"), 1);
  EXPECT_EQ(guess_for(large_).at("split_k"), 1);
}

TEST_F(CudaFamilies, StreamKIsRacedWhereTheLastRoundIsThinAndIsNeverAGuess) {
  const auto streams = [](const Candidate& one) {
    return one.shortlisted && one.config.settings.contains("stream_k");
  };
  const Problem thin = checked(Problem{.m = 640, .n = 7168, .k = 16384});
  EXPECT_TRUE(std::ranges::any_of(hopper_->candidates(thin), streams));
  EXPECT_TRUE(std::ranges::none_of(hopper_->guesses(thin), streams));
  EXPECT_TRUE(std::ranges::none_of(hopper_->candidates(with_tokens(thin, 8192)), streams));
}

TEST_F(CudaFamilies, PingPongIsRacedWhereBlocksTakeSeveralTilesAndIsNeverAGuess) {
  const auto plays = [](const Candidate& one) {
    return one.shortlisted && one.config.settings.contains("ping_pong");
  };
  const Problem shallow = checked(Problem{.m = 4096, .n = 8192, .k = 512});
  EXPECT_TRUE(std::ranges::any_of(hopper_->candidates(shallow), plays));
  EXPECT_TRUE(std::ranges::none_of(hopper_->guesses(shallow), plays));
  EXPECT_TRUE(std::ranges::none_of(hopper_->candidates(with_tokens(shallow, 8)), plays));
}

TEST_F(CudaFamilies, TheOverlappingAndSplittingLoopsAreRacedAndAreNeverAGuess) {
  const auto expect_only_raced = [&](DType dtype, Scale scale, const char* setting) {
    Problem problem = large_;
    problem.a_dtype = problem.b_dtype = dtype;
    problem.scale = scale;
    const auto has_it = [=](const Candidate& one) {
      return one.shortlisted && to_string(one.config).find(setting) != std::string::npos;
    };
    EXPECT_TRUE(std::ranges::any_of(hopper_->candidates(checked(problem)), has_it));
    EXPECT_TRUE(std::ranges::none_of(hopper_->guesses(checked(problem)), has_it));
  };
  expect_only_raced(DType::kE4M3, Scale::kBlock, "overlap=1");
  expect_only_raced(DType::kF32, Scale::kNone, "widen=1");
}

TEST_F(CudaFamilies, TooMuchSharedMemoryIsRefused) {
  Config config = guess_for(large_);
  config.settings["stages"] = 32;
  EXPECT_THAT(catalog_->refusal(large_, config), Optional(HasSubstr("shared memory")));
}

TEST_F(CudaFamilies, AnAmaxNeedsFp8SumsPromotedEvery128) {
  Problem problem = checked(
      Problem{.m = 16, .n = 4096, .k = 4096, .a_dtype = DType::kE4M3, .b_dtype = DType::kE4M3});
  Config config = guess_for(problem);
  config.settings["tile_k"] = 256;
  config.settings["stages"] = 3;
  EXPECT_EQ(catalog_->refusal(problem, config), std::nullopt);
  problem.amax = true;
  EXPECT_THAT(catalog_->refusal(problem, config), Optional(HasSubstr("every 128")));
}

TEST_F(CudaFamilies, TheLastDefaultTakesEvenAnEmptyProblem) {
  for (const char* arch : {"sm_80", "sm_90", "sm_120"}) {
    const auto catalog = catalog_for(absent_gpu(arch));
    for (const Problem& problem : {large_, checked(Problem{.m = 3, .n = 5, .k = 0})}) {
      const Config last = catalog->defaults(problem).back();
      EXPECT_EQ(last.family, "portable");
      EXPECT_EQ(catalog->refusal(problem, last), std::nullopt);
    }
  }
}

TEST_F(CudaFamilies, OtherChipsRaceTheSwappedKernelForFewTokensAndSplitKForFewTiles) {
  const auto portable = portable_family(absent_gpu("sm_80"));
  const auto splits_in_race = [&](const Problem& problem) {
    std::set<int64_t> splits;
    for (const Candidate& one : portable->candidates(checked(problem))) {
      if (one.shortlisted && one.config.settings.contains("swap")) {
        splits.insert(one.config.at("split_k"));
      }
    }
    return splits;
  };
  EXPECT_THAT(splits_in_race({.m = 8, .n = 28672, .k = 4096}), testing::Contains(1));
  EXPECT_THAT(splits_in_race({.m = 64, .n = 1280, .k = 8192}), testing::Contains(testing::Ge(4)));
  EXPECT_THAT(splits_in_race(large_), testing::IsEmpty());
}

TEST_F(CudaFamilies, TheSwappedKernelIsAGuessOnlyWhereItSavesUnpackingTheWeights) {
  Problem problem = {.m = 8, .n = 4096, .k = 4096};
  const auto first_default = [&](const char* arch) {
    return to_string(catalog_for(absent_gpu(arch))->defaults(checked(problem)).front());
  };
  EXPECT_THAT(first_default("sm_80"), testing::Not(HasSubstr("swap")));
  problem.b_dtype = DType::kInt4;
  problem.group_size = 128;
  EXPECT_THAT(first_default("sm_80"), testing::MatchesRegex("portable.* widen=1.*"));
  EXPECT_THAT(first_default("sm_90"), testing::MatchesRegex("hopper.* widen=1.*"));
}

TEST_F(CudaFamilies, HopperRacesTheSwappedKernelOnlyOnWeightsThatItWidens) {
  const auto in_race = [](DType weights) {
    const Problem problem = checked(Problem{.m = 8, .n = 4096, .k = 4096, .b_dtype = weights});
    return std::ranges::count(portable_family(absent_gpu("sm_90"))->candidates(problem), true,
                              &Candidate::shortlisted);
  };
  EXPECT_EQ(in_race(DType::kBF16), 0);
  EXPECT_EQ(in_race(DType::kInt8), 3);
}

TEST_F(CudaFamilies, OnlyTheSwappedKernelSplitsKAndItHasAStepOfItsOwn) {
  Config config = parse_config(
      "portable group=1 stages=3 tile_m=16 tile_n=64 warps_m=1 warps_n=4 tile_k=128 warps_k=1 "
      "split_k=3");
  const Problem problem = checked(Problem{.m = 20, .n = 128, .k = 1024});
  EXPECT_THAT(catalog_->refusal(problem, config), Optional(HasSubstr("need swap")));
  config.settings["swap"] = 1;
  const PendingStep last = portable_family(absent_gpu("sm_80"))->steps(problem, config).back();
  EXPECT_NE(last.step.rule.family, "tiled");
  EXPECT_EQ(last.workspace_bytes,
            2 * 2 * 3 * (128 + 16 * 64 * 4));  // A flag and sums for each block.
  config.settings["widen"] = 1;
  EXPECT_THAT(catalog_->refusal(problem, config), Optional(HasSubstr("no packed or int8 weights")));
}

TEST_F(CudaFamilies, OnlyAnUnalignedOperandIsRepacked) {
  const Problem problem = checked(Problem{.m = 10, .n = 64, .k = 100, .layout = Layout::kNN});
  const std::vector<PendingStep> steps = hopper_->steps(problem, guess_for(problem));
  ASSERT_EQ(steps.size(), 2);
  EXPECT_EQ(steps[0].step.rule.at("of_b"), 0);
  EXPECT_EQ(steps[0].workspace_bytes, 10 * 128 * 2);  // Rows of 100 are padded to 128.
}

// As release 0.1.0 writes it. Its clients demand just these settings.
Config released_rule() {
  return parse_config(
      "tiled cluster_p=1 cluster_q=1 group=16 max_k=0 planes=1 prefetch_stages=0 split_k=1 "
      "stages=2 "
      "store_q=0 store_slots=0 swap=0 tile_k=64 tile_p=64 tile_q=128 uses_tma=0 warm_stages=0");
}

TEST_F(CudaFamilies, APortableStepIsWhatTheFirstReleaseLoads) {
  const Config config =
      parse_config("portable group=16 stages=2 tile_m=64 tile_n=128 warps_m=2 warps_n=4");
  const Step step = portable_family(absent_gpu("sm_80"))->steps(large_, config).back().step;
  EXPECT_EQ(step.rule, released_rule());
  EXPECT_EQ(step.entry_point, "gemmd_portable");
}

TEST_F(CudaFamilies, TheFirstReleasesPortableStepsAreReadAndItsHopperStepsRefused) {
  Step step = {.rule = released_rule()};
  const Tiling tiling = read_portable_rule(step.rule);
  EXPECT_THAT((std::vector{tiling.tile_m, tiling.tile_n, tiling.group}),
              testing::ElementsAre(64, 128, 16));
  EXPECT_STREQ(entry_point_of(step, kPortableEntryPoint), "gemmd_portable");
  step.rule.settings["uses_tma"] = 1;
  EXPECT_THAT([&] { read_portable_rule(step.rule); },
              testing::ThrowsMessage<Error>(HasSubstr("another release")));
}

TEST_F(CudaFamilies, AnotherCompilerChangesTheFingerprint) {
  const auto fingerprint_under = [](std::string (*version)()) {
    std::vector<std::unique_ptr<Family>> families;
    families.push_back(portable_family(absent_gpu("sm_80")));
    const Compiler compiler = {cuda_device_files, version, nullptr, nullptr};
    return GpuCatalog(absent_gpu("sm_80"), std::move(families), "", compiler)
        .fingerprint("portable");
  };
  const auto older = [] { return std::string("12.6"); };
  EXPECT_EQ(fingerprint_under(older), fingerprint_under(older));
  EXPECT_NE(fingerprint_under(older), fingerprint_under([] { return std::string("13.0"); }));
}

TEST_F(CudaFamilies, EachFamilyHasAFingerprintOfItsOwn) {
  EXPECT_NE(catalog_->fingerprint("hopper"), catalog_->fingerprint("portable"));
  EXPECT_EQ(catalog_for(absent_gpu("sm_80"))->fingerprint("hopper"), std::nullopt);
}

}  // namespace
}  // namespace gemmd::cuda
