// The vendor's family beside a stand-in for an older cuBLASLt.

#include <gmock/gmock.h>

#include <algorithm>

#include "kernels/devices.h"
#include "tests/kernels/throws.h"

namespace gemmd {
namespace {

class OlderCublasLt : public testing::Test {
 protected:
  static Problem fp8(Scale scale) {
    return checked(Problem{.m = 64,
                           .n = 64,
                           .k = 64,
                           .a_dtype = DType::kE4M3,
                           .b_dtype = DType::kE4M3,
                           .scale = scale});
  }

  std::vector<Config> configs_of(const Problem& problem, const std::string& family) {
    std::vector<Config> configs;
    for (const Candidate& candidate : backend_->candidates(problem)) {
      if (candidate.config.family == family) {
        configs.push_back(candidate.config);
      }
    }
    return configs;
  }

  std::unique_ptr<Backend> backend_ = open_backend("cuda:0");
};

TEST_F(OlderCublasLt, DropsOutAloneWhereItLacksRowScales) {
  EXPECT_THAT(configs_of(fp8(Scale::kTensor), "cublaslt"), testing::SizeIs(2));
  EXPECT_THAT(configs_of(fp8(Scale::kRow), "cublaslt"), testing::IsEmpty());
  EXPECT_THAT(configs_of(fp8(Scale::kRow), "hopper"), testing::Not(testing::IsEmpty()));
}

TEST_F(OlderCublasLt, IsNoGuessForRowsThatOnlyPaddingAligns) {
  const auto is_guessed = [&](Problem problem) {
    problem.a_alignment = problem.b_alignment = problem.out_alignment = kMaxAlignmentBytes;
    return std::ranges::count(backend_->catalog().defaults(checked(problem)), Config{"cublaslt"});
  };
  EXPECT_TRUE(is_guessed({.m = 8192, .n = 768, .k = 12568, .layout = Layout::kNN}));
  EXPECT_FALSE(is_guessed({.m = 8192, .n = 768, .k = 12565, .layout = Layout::kNN}));
  EXPECT_FALSE(is_guessed({.m = 12565, .n = 768, .k = 8192, .layout = Layout::kNT}));
  EXPECT_FALSE(is_guessed({.m = 8192, .n = 12565, .k = 768, .layout = Layout::kTN}));
  // A count of tokens is no row's length.
  EXPECT_TRUE(is_guessed({.m = 8191, .n = 768, .k = 768, .layout = Layout::kTN}));
  EXPECT_TRUE(is_guessed({.m = 768, .n = 768, .k = 8191, .layout = Layout::kNT}));
}

TEST_F(OlderCublasLt, RefusesATensorScaleThatIsNotAlignedTo16Bytes) {
  const Problem problem = fp8(Scale::kTensor);
  const auto executable = backend_->launcher().load(backend_->build(problem, {"cublaslt"}));
  const auto memory = backend_->allocate(1 << 16);
  std::byte* first = memory->data();
  for (const Role role : {Role::kScaleA, Role::kScaleB}) {
    Gemm gemm = {.problem = problem, .a = {first}, .b = {first}, .out = {first + 4096}};
    gemm[role].data = first;
    EXPECT_EQ(executable->refusal(checked(gemm)), std::nullopt);
    gemm[role].data = first + 4;
    EXPECT_THAT(executable->refusal(checked(gemm)),
                testing::Optional(testing::HasSubstr("aligned to 16 bytes")));
  }
}

TEST_F(OlderCublasLt, TakesAnotherVersionsPlanOnlyWhereItsDefaultIsKnownToBeRight) {
  const auto loading = [&](const Problem& problem, size_t which) {
    Plan plan = backend_->build(problem, configs_of(problem, "cublaslt").at(which));
    plan.steps.back().library_version = "13.0.2";
    return [this, plan] { backend_->launcher().load(plan); };
  };
  const Problem plain = checked(Problem{.m = 64, .n = 64, .k = 64});
  Problem accumulating = plain;
  accumulating.accumulate = true;
  const auto refused = fails_with(ErrorCode::kUnsupported,
                                  "checked with cuBLASLt 13.0.2, but this process has 12.6.4");
  EXPECT_NO_THROW(loading(plain, 0)());
  EXPECT_THAT(loading(plain, 1), refused);
  EXPECT_THAT(loading(accumulating, 0), refused);
}

}  // namespace
}  // namespace gemmd
