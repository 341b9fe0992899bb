// Compiles kernels for the real chips, and reads the assembly.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "kernels/gpu/prepare.h"
#include "kernels/hip/families.h"
#include "kernels/hip/hiprtc.h"
#include "tests/scratch_folder.h"

namespace gemmd::hip {
namespace {

constexpr const char* kClang = "/usr/bin/clang++-22";

struct Sample {
  const char* arch;
  Problem problem;
  const char* tile;  // M, N, their waves, the side and split_k.
  const char* instruction;

  bool is_scaled() const { return std::string_view(instruction).ends_with("f8f6f4"); }
};

Problem sample_problem(DType a, DType b, Layout layout, Scale scale = Scale::kNone,
                       Epilogue epilogue = Epilogue::kBias) {
  return checked(Problem{.m = 512,
                         .n = 512,
                         .k = 4096,
                         .layout = layout,
                         .a_dtype = a,
                         .b_dtype = b,
                         .scale = scale,
                         .epilogue = epilogue,
                         .accumulate = layout == Layout::kNT,
                         .amax = scale == Scale::kTensor});
}

std::vector<Sample> samples_for(std::string_view arch) {
  using enum DType;
  using enum Layout;
  const auto of = sample_problem;
  const auto plain = [](DType type, Layout layout) { return sample_problem(type, type, layout); };
  const Epilogue bias = Epilogue::kBias;
  Problem gated = plain(kBF16, kTN);
  gated.gate = gated.residual = true;
  gated.activation = Activation::kSilu;
  Problem siblings = plain(kBF16, kTN);
  siblings.n2 = siblings.n3 = 128;
  Problem dispatch = gated;
  dispatch.batch = 8;
  dispatch.grouping = Grouping::kDispatch;
  dispatch.top_k = 2;
  Problem combine = plain(kBF16, kTN);
  combine.grouping = Grouping::kCombine;
  std::vector<Sample> all = {
      {"gfx942", checked(dispatch), "128 64 2 2 16 1", "16x16x16_bf16"},
      {"gfx950", checked(combine), "16 64 1 4 16 1", "16x16x32_bf16"},
      {"gfx942", checked(gated), "128 64 2 2 16 2", "16x16x16_bf16"},
      {"gfx950", of(kE4M3, kE5M2, kTN, Scale::kMx, bias), "128 128 2 2 32 1", "32x32x64_f8f6f4"},
      {"gfx950", of(kE4M3, kE4M3, kTN, Scale::kMx, bias), "16 64 1 4 16 2", "16x16x128_f8f6f4"},
      {"gfx950", checked(siblings), "16 64 1 4 16 1", "16x16x32_bf16"},
      {"gfx90a", plain(kBF16, kTN), "128 128 2 2 32 1", "32x32x8bf16_1k"},
      {"gfx90a", plain(kF16, kNN), "16 64 1 4 16 4", "16x16x16f16"},
      {"gfx90a", plain(kF32, kNT), "64 64 2 2 32 1", "32x32x2f32"},
      {"gfx90a", of(kE4M3, kE5M2, kTN, Scale::kRow, bias), "64 64 2 2 16 1", "16x16x16bf16_1k"},
      {"gfx942", of(kBF16, kBF16, kNT, Scale::kNone, Epilogue::kBgradb), "128 128 2 4 16 1",
       "16x16x16_bf16"},
      {"gfx942", plain(kF16, kTN), "32 128 1 4 32 2", "32x32x8_f16"},
      {"gfx942", plain(kF32, kTT), "16 32 1 2 16 1", "16x16x4_f32"},
      {"gfx942", of(kE4M3Fnuz, kE4M3Fnuz, kTN, Scale::kBlock, bias), "128 128 2 2 32 1",
       "32x32x16_fp8_fp8"},
      {"gfx942", of(kE5M2Fnuz, kE4M3Fnuz, kNN, Scale::kTensor, bias), "32 64 1 4 16 1",
       "16x16x32_fp8_bf8"},
      {"gfx942", of(kE4M3, kE4M3, kTN, Scale::kMx, bias), "16 128 1 4 16 1", "16x16x16_bf16"},
      {"gfx950", plain(kBF16, kTN), "256 256 2 4 32 1", "32x32x16_bf16"},
      {"gfx950", plain(kF16, kNN), "128 64 2 2 16 1", "16x16x32_f16"},
      {"gfx950", plain(kF32, kTN), "16 64 1 4 16 8", "16x16x4_f32"},
      {"gfx950", of(kE4M3, kE5M2, kTN, Scale::kRow, bias), "64 128 2 2 32 1", "32x32x16_bf8_fp8"},
      {"gfx950", of(kE5M2, kE5M2, kTN, Scale::kTensor, bias), "16 64 1 4 16 1",
       "16x16x32_bf8_bf8"}};
  std::erase_if(all, [&](const Sample& sample) { return sample.arch != arch; });
  return all;
}

class HipCompiler : public testing::TestWithParam<const char*> {
 protected:
  std::vector<gpu::PendingStep> steps_of(const Sample& sample) const {
    Config config = {"mfma", {{"group", 8}}};
    config.settings["scaled"] = sample.is_scaled() ? 1 : 0;
    std::istringstream numbers(sample.tile);
    for (const char* name : {"tile_m", "tile_n", "waves_m", "waves_n", "side", "split_k"}) {
      numbers >> config.settings[name];
    }
    const auto family =
        mfma_family({.arch = arch_, .compute_units = 256, .shared_memory_bytes = lds_bytes_});
    family->check(sample.problem, config);
    return family->steps(sample.problem, config);
  }

  std::string assembly_of(const gpu::KernelSource& source) const {
    const ScratchFolder scratch;
    for (const EmbeddedFile& file : hip_device_files()) {
      std::ofstream(scratch / std::string(file.name)) << file.text;
    }
    std::ofstream(scratch / "settings.h") << source.settings();
    const std::string command = fmt::format(
        "cd {} && {} -x hip --cuda-device-only -nogpulib -nogpuinc --offload-arch={} -std=c++17 "
        "-O3 "
        "-include '" GEMMD_HIP_TESTS "/../emulation/hip_words.cuh' -S {} -o out.s",
        scratch.path(), kClang, arch_, source.file());
    EXPECT_EQ(std::system(command.c_str()), 0);
    return scratch.read("out.s");
  }

  const std::string arch_ = GetParam();
  const uint64_t lds_bytes_ = (arch_ == "gfx950" ? 160 : 64) << 10;
};

// The word that follows each occurrence.
std::set<std::string> words_after(const std::string& text, const std::string& start) {
  std::set<std::string> words;
  for (size_t at = 0; (at = text.find(start, at)) != text.npos;) {
    at = text.find_first_not_of(' ', at + start.size());
    words.insert(text.substr(at, text.find_first_of(" \n", at) - at));
  }
  return words;
}

TEST_P(HipCompiler, ClangUsesTheIntendedInstructionsAndSpillsNothing) {
  if (!std::filesystem::exists(kClang)) {
    GTEST_SKIP() << kClang << " is missing";
  }
  using Words = std::set<std::string>;
  for (const Sample& sample : samples_for(arch_)) {
    SCOPED_TRACE(to_string(sample.problem) + " with " + sample.tile);
    const std::vector<gpu::PendingStep> steps = steps_of(sample);
    std::string text;
    for (const gpu::PendingStep& pending : steps) {
      text = assembly_of(*pending.source);
      for (const char* key :
           {".vgpr_spill_count:", ".sgpr_spill_count:", ".private_segment_fixed_size:"}) {
        EXPECT_EQ(words_after(text, key), Words{"0"}) << key;
      }
      EXPECT_EQ(words_after(text, ".wavefront_size:"), Words{"64"});
    }
    const std::string_view scaled = sample.is_scaled() ? "scale_" : "";
    EXPECT_EQ(words_after(text, "v_mfma_"),
              Words{fmt::format("{}f32_{}", scaled, sample.instruction)});
    EXPECT_TRUE(words_after(text, "global_load_").contains("dwordx4"));
    EXPECT_EQ(words_after(text, "\tds_read"), Words{"_b128"});
    EXPECT_EQ(words_after(text, "\tds_write"), Words{"_b128"});
    const int lds_bytes = steps.back().step.shared_memory_bytes;
    EXPECT_EQ(words_after(text, ".group_segment_fixed_size:"),
              (Words{"0", std::to_string(lds_bytes)}));
    EXPECT_LE(lds_bytes, lds_bytes_);
  }
}

TEST_P(HipCompiler, TheStepsForQuantizedInputsSpillNothing) {
  if (!std::filesystem::exists(kClang)) {
    GTEST_SKIP() << kClang << " is missing";
  }
  const Problem act_order = {
      .k = 8192, .b_dtype = DType::kInt4, .group_size = 128, .act_order = true};
  for (const Problem& problem : {Problem{.b_dtype = DType::kInt8, .quantize_a = Scale::kRow},
                                 Problem{.b_dtype = DType::kE2M1, .group_size = 16}, act_order}) {
    const auto weights = problem.act_order ? gpu::Weights::kAsTheyLie : gpu::Weights::kUnpacked;
    for (const gpu::PendingStep& pending : gpu::prepare(checked(problem), weights).steps) {
      EXPECT_EQ(words_after(assembly_of(*pending.source), ".private_segment_fixed_size:"),
                std::set<std::string>{"0"});
    }
  }
}

// It must be the first in its process to use hipRTC, as it is under ctest.
TEST_P(HipCompiler, TheRealHiprtcCompilesEveryKindOfKernel) {
  const char* rocm = std::getenv("GEMMD_REAL_ROCM");
  if (rocm == nullptr) {
    GTEST_SKIP() << "GEMMD_REAL_ROCM does not name a ROCm installation";
  }
  setenv("ROCM_PATH", rocm, 1);
  if (arch_ == "gfx950" && hiprtc_version().starts_with("6.")) {
    GTEST_SKIP() << "hipRTC " << hiprtc_version() << " is older than gfx950";
  }
  EXPECT_NO_THROW(compile(gpu::KernelSource("checks.cu"), arch_));
  for (Sample sample : samples_for(arch_)) {
    sample.problem.activation =
        sample.problem.a_dtype == DType::kF16 ? Activation::kGelu : Activation::kNone;
    for (const gpu::PendingStep& pending : steps_of(sample)) {
      const gpu::Compiled compiled = compile(*pending.source, arch_);
      EXPECT_EQ(compiled.report, "") << sample.tile;
      EXPECT_EQ(largest_in_metadata(compiled.code, ".group_segment_fixed_size"),
                pending.step.shared_memory_bytes);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(For, HipCompiler, testing::Values("gfx90a", "gfx942", "gfx950"),
                         [](const auto& arch) { return std::string(arch.param); });

TEST(HipMetadata, NumbersOfEveryWidthAreRead) {
  using namespace std::string_view_literals;
  EXPECT_EQ(largest_in_metadata(".a\x00.a\x7F"sv, ".a"), 127);
  EXPECT_EQ(largest_in_metadata(".a\xCC\x90.b\x01"sv, ".a"), 144);
  EXPECT_EQ(largest_in_metadata(".a\xCE\x00\x01\x00\x00.a\xCD\x01\x02"sv, ".a"), 65536);
  EXPECT_EQ(largest_in_metadata(".b\x01.a"sv, ".a"), -1);
}

}  // namespace
}  // namespace gemmd::hip
