// Compiles a sample of each family's kernels, which needs NVRTC but no GPU.

#include <gmock/gmock.h>

#include <algorithm>
#include <map>

#include "kernels/cuda/runtime/families.h"
#include "kernels/cuda/runtime/nvrtc.h"
#include "tests/kernels/cuda/absent_gpu.h"
#include "tests/kernels/cuda/needs_nvrtc.h"
#include "tests/scratch_folder.h"

namespace gemmd::cuda {
namespace {

using enum DType;

// Between them they reach every main loop, repack and part of the epilogue.
std::vector<Problem> sample_problems() {
  return {
      {.m = 4096, .n = 4096, .k = 4096},
      {.m = 8, .n = 1000, .k = 8192, .a_dtype = kF16, .b_dtype = kF16, .epilogue = Epilogue::kBias},
      {.m = 1023,
       .n = 769,
       .k = 515,
       .layout = Layout::kNT,
       .out_dtype = kF32,
       .epilogue = Epilogue::kBgradb,
       .accumulate = true},
      {.m = 512,
       .n = 512,
       .k = 1024,
       .layout = Layout::kNN,
       .a_dtype = kE5M2,
       .b_dtype = kE4M3,
       .out_dtype = kE4M3,
       .scale = Scale::kRow,
       .activation = Activation::kGelu,
       .pre_activation = true,
       .amax = true},
      {.m = 16, .n = 4096, .k = 4096, .a_dtype = kE4M3, .b_dtype = kE4M3, .scale = Scale::kMx},
      {.m = 300,
       .n = 512,
       .k = 1000,
       .a_dtype = kE4M3Fnuz,
       .b_dtype = kE5M2Fnuz,
       .scale = Scale::kBlock},
      {.m = 512,
       .n = 512,
       .k = 512,
       .layout = Layout::kTT,
       .a_dtype = kF32,
       .b_dtype = kF32,
       .out_dtype = kF32},
      {.m = 4096,
       .n = 14336,
       .k = 4096,
       .activation = Activation::kSilu,
       .gate = true,
       .pre_gate = true},
      {.m = 8,
       .n = 2880,
       .k = 2880,
       .layout = Layout::kNN,
       .activation = Activation::kSwigluOai,
       .gate = true,
       .gate_bias = true,
       .residual = true},
      {.m = 8, .n = 6144, .k = 4096, .epilogue = Epilogue::kBias, .n2 = 1024, .n3 = 1024},
      {.m = 4096,
       .n = 768,
       .k = 2048,
       .batch = 128,
       .activation = Activation::kSilu,
       .gate = true,
       .grouping = Grouping::kDispatch,
       .top_k = 8}};
}

class CudaCompile : public NeedsNvrtc {
 protected:
  static void expect_guess_builds(const Family& family, const std::string& arch,
                                  const Problem& problem) {
    expect_builds(family.guesses(checked(problem)).at(0).config, arch, checked(problem));
  }

  // Building throws for code that does not compile, and for a spill in any kernel but the fallback.
  static void expect_builds(const Config& config, const std::string& arch, const Problem& problem) {
    SCOPED_TRACE(to_string(problem) + " on " + arch);
    CodeCache code(kNvrtc, arch, {});

    const DeviceInfo device = absent_gpu(arch);
    const Plan plan = catalog_for(device)->build(problem, config, code);
    ASSERT_FALSE(plan.steps.empty());
    for (const Step& step : plan.steps) {
      EXPECT_THAT(step.code, testing::StartsWith("\177ELF"));
      EXPECT_THAT(step.code, testing::HasSubstr(".text." + step.entry_point + '\0'));
      EXPECT_LE(step.shared_memory_bytes, device.shared_memory_bytes);
    }
  }
};

TEST_F(CudaCompile, HopperKernelsCompileWithoutSpilling) {
  for (const Problem& problem : sample_problems()) {
    expect_guess_builds(*hopper_family(absent_gpu("sm_90")), "sm_90", problem);
  }
}

TEST_F(CudaCompile, TheLoopsThatAreNeverAGuessNeitherSpillNorSerialise) {
  Config config = parse_config(
      "hopper swap=0 tile_m=128 tile_n=128 tile_k=64 consumers=2 widen=1 stages=2 split_k=1 "
      "cluster_m=1 cluster_n=1 group=1 warm=0 prefetch=1");
  Problem problem = {.m = 512, .n = 512, .k = 512, .a_dtype = kF32, .b_dtype = kF32};
  expect_builds(config, "sm_90", checked(problem));
  problem.a_dtype = problem.b_dtype = kE4M3;
  problem.scale = Scale::kBlock;
  config.settings["tile_k"] = 128;
  config.settings["widen"] = 0;
  config.settings["overlap"] = 1;
  expect_builds(config, "sm_90", checked(problem));
}

TEST_F(CudaCompile, AGuessThatSpillsIsFollowedByAHopperKernelThatDoesNot) {
  const Problem problem = checked(Problem{.m = 6144,
                                          .n = 4096,
                                          .k = 4096,
                                          .layout = Layout::kNT,
                                          .out_dtype = kF32,
                                          .accumulate = true});
  const auto catalog = catalog_for(absent_gpu("sm_90"));
  CodeCache code(kNvrtc, "sm_90", {});
  for (const Config& config : catalog->defaults(problem)) {
    try {
      EXPECT_EQ(catalog->build(problem, config, code).config.family, "hopper");
      return;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("spills"));
    }
  }
  FAIL() << "no default could be built";
}

TEST_F(CudaCompile, PortableKernelsCompileForEveryArchitecture) {
  const std::vector<Problem> problems = sample_problems();
  const std::multimap<std::string, size_t> other_problems = {
      {"sm_80", 0},  {"sm_89", 2}, {"sm_90", 5}, {"sm_100", 4},
      {"sm_120", 6}, {"sm_80", 8}, {"sm_120", 9}};
  for (const auto& [arch, other] : other_problems) {
    // FP8 is where the architectures differ, so each takes that and one other problem.
    for (const size_t index : {size_t{3}, other}) {
      expect_guess_builds(*portable_family(absent_gpu(arch)), arch, problems.at(index));
    }
  }
}

// An A100, an L40S, a B200 and an RTX 5090.
TEST_F(CudaCompile, SwappedPortableKernelsFitEachChipWithoutSpilling) {
  const std::multimap<std::string, Problem> problems = {
      {"sm_80", {.m = 64, .n = 1280, .k = 8192}},
      {"sm_80", {.m = 1, .n = 4096, .k = 4096, .b_dtype = kInt4, .group_size = 128}},
      {"sm_89", {.m = 8, .n = 14336, .k = 4096, .gate = true}},
      {"sm_89", {.m = 512, .n = 4096, .k = 4096, .b_dtype = kInt4, .group_size = 32}},
      {"sm_100", {.m = 16, .n = 4096, .k = 4096, .b_dtype = kE2M1, .group_size = 16}},
      {"sm_80", {.m = 16, .n = 4096, .k = 4096, .a_dtype = kInt8, .b_dtype = kInt8}},
      {"sm_89", {.m = 16, .n = 4096, .k = 4096, .b_dtype = kInt8, .group_size = 128}},
      {"sm_120", {.m = 32, .n = 4096, .k = 14336, .epilogue = Epilogue::kBias}}};
  for (const auto& [arch, problem] : problems) {
    const std::vector<Candidate> all =
        portable_family(absent_gpu(arch))->candidates(checked(problem));
    const auto swapped = std::ranges::find_if(
        all, [](const Candidate& one) { return one.config.settings.contains("swap"); });
    ASSERT_NE(swapped, all.end());
    expect_builds(swapped->config, arch, checked(problem));
  }
}

TEST_F(CudaCompile, EachGroupingCompilesInThePortableFamily) {
  Problem problem = {.m = 64, .n = 768, .k = 2048, .batch = 128};
  const auto expect_grouping_builds = [&](const std::string& arch, Grouping grouping, int top_k) {
    problem.grouping = grouping;
    problem.top_k = top_k;
    expect_guess_builds(*portable_family(absent_gpu(arch)), arch, problem);
  };
  expect_grouping_builds("sm_90", Grouping::kCombine, 8);
  problem.gate = true;
  expect_grouping_builds("sm_90", Grouping::kDispatch, 8);
  expect_grouping_builds("sm_80", Grouping::kRows, 1);
  problem.gate = false;
  problem.layout = Layout::kNT;
  expect_grouping_builds("sm_120", Grouping::kSums, 1);
}

TEST_F(CudaCompile, APlanWhoseCodeIsStoredNeedsNoContext) {
  const ScratchFolder folder;
  const auto catalog = catalog_for(absent_gpu("sm_90"));
  const Problem problem = checked(Problem{.m = 8, .n = 512, .k = 512});
  const Config config = catalog->defaults(problem).front();
  EXPECT_FALSE(catalog->stored_plan(problem, config, folder / "code"));
  CodeCache code(kNvrtc, "sm_90", folder / "code");
  const Plan built = catalog->build(problem, config, code);
  const std::optional<Plan> stored =
      catalog->stored_plan(with_tokens(problem, 5), config, folder / "code");
  EXPECT_EQ(stored.value_or(Plan{}).steps.at(0).code, built.steps.at(0).code);
}

TEST_F(CudaCompile, QuantizedProblemsArePreparedForAHopperKernel) {
  const auto catalog = catalog_for(absent_gpu("sm_90"));
  CodeCache code(kNvrtc, "sm_90", {});
  const auto steps_of = [&](Problem problem) {
    problem.m = 16;
    problem.n = problem.k = 4096;
    problem = checked(problem);
    std::string kinds;
    for (const Step& step : catalog->build(problem, catalog->defaults(problem)[0], code).steps) {
      EXPECT_THAT(step.code, testing::HasSubstr(".text." + step.entry_point + '\0'));
      kinds += step.rule.family + " ";
    }
    return kinds;
  };
  EXPECT_EQ(steps_of({.b_dtype = kE2M1, .group_size = 16}), "hopper2 ");
  EXPECT_EQ(steps_of({.b_dtype = kInt4, .group_size = 128, .zeros = true}), "hopper2 ");
  EXPECT_EQ(steps_of({.b_dtype = kInt8, .group_size = 128}), "hopper2 ");
  EXPECT_EQ(steps_of({.b_dtype = kInt8, .scale = Scale::kRow}), "hopper2 ");
  EXPECT_EQ(steps_of({.b_dtype = kInt4, .group_size = 128, .act_order = true}), "sort hopper2 ");
  EXPECT_EQ(steps_of({.b_dtype = kInt4, .group_size = 48}), "unpack hopper2 ");
  EXPECT_EQ(steps_of({.b_dtype = kInt8, .quantize_a = Scale::kRow}), "quantize hopper2 ");
  EXPECT_EQ(steps_of({.b_dtype = kE4M3, .quantize_a = Scale::kBlock}), "quantize hopper2 ");
}

TEST_F(CudaCompile, AChipThatNvrtcLacksGetsPtxAndItsStatusSaysSo) {
  const auto catalog = catalog_for(absent_gpu("sm_990"));
  const Problem problem = checked(Problem{.m = 8, .n = 512, .k = 512});
  CodeCache code(kNvrtc, "sm_990", {});
  const Plan plan = catalog->build(problem, catalog->defaults(problem).back(), code);
  EXPECT_THAT(plan.steps.at(0).code, testing::HasSubstr(".entry gemmd_portable"));
  EXPECT_THAT(catalog->device().libraries.at("NVRTC"), testing::HasSubstr("lacks sm_990"));
  EXPECT_EQ(ptx_target("sm_90"), std::nullopt);
}

TEST_F(CudaCompile, TheChecksCompile) {
  for (const char* arch : {"sm_80", "sm_120"}) {
    EXPECT_THAT(compile(KernelSource("checks.cu"), arch).code, testing::StartsWith("\177ELF"));
  }
}

TEST(CudaReport, NamesSpillsAndSerialisation) {
  EXPECT_EQ(flaw_in("0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"),
            std::nullopt);
  EXPECT_EQ(flaw_in("24 bytes stack frame, 20 bytes spill stores, 8 bytes spill loads"),
            "it spills 20 bytes of registers");
  EXPECT_NE(flaw_in("wgmma.mma_async instructions are serialized due to"), std::nullopt);
}

}  // namespace
}  // namespace gemmd::cuda
