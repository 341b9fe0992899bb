// A kernel may start before the one ahead of it has ended, and then must wait before it touches
// anything but a constant B.

#include <map>

#include "gemmd/error.h"
#include "tests/conformance/fixture.h"

namespace gemmd::conformance {
namespace {

constexpr int64_t kChainSide = 512;
constexpr int64_t kChainElements = kChainSide * kChainSide;
constexpr int64_t kChainMatrixBytes = 2 * kChainElements;

// Matrix 0 is a weight. Each call reads the output of the one before, as A or as B, and overwrites
// what that one read.
std::vector<Gemm> chain_on(std::byte* matrices) {
  std::vector<Gemm> chain;
  for (int i = 0; i < 8; ++i) {
    const Operand weight{matrices};
    const Operand input{matrices + (1 + i % 2) * kChainMatrixBytes};
    const bool input_is_b = i % 3 == 2;
    chain.push_back(checked(Gemm{.problem = {kChainSide, kChainSide, kChainSide},
                                 .a = input_is_b ? weight : input,
                                 .b = input_is_b ? input : weight,
                                 .out = {matrices + (2 - i % 2) * kChainMatrixBytes},
                                 .alpha = 0.04F,
                                 .constant_b = !input_is_b}));
  }
  return chain;
}

void expect_chain_in_order(Backend& backend, const Plan& plan, const Memory& matrices) {
  const std::vector<Gemm> chain = chain_on(matrices.data());
  const auto executable = backend.launcher().load(plan);
  const auto memory = backend.allocate(plan.workspace_bytes + 1);
  const Workspace workspace{memory->data(), plan.workspace_bytes};
  const auto result_of = [&](const auto& run) {
    backend.fill_normal(matrices.data(), DType::kBF16, 3 * kChainElements, 1);
    backend.launcher().synchronize(backend.stream());
    run();
    std::vector<std::byte> bytes(matrices.size_bytes());
    backend.copy(bytes.data(), matrices.data(), bytes.size());
    return bytes;
  };
  const auto one_by_one = result_of([&] {
    for (const Gemm& call : chain) {
      executable->launch(call, workspace, backend.stream());
      backend.launcher().synchronize(backend.stream());
    }
  });
  const auto replay = backend.record(*executable, chain, workspace);
  EXPECT_TRUE(result_of([&] { replay->time_us(); }) == one_by_one) << to_string(plan.config);
}

TEST_P(Conformance, DependentCallsGiveTheSameBitsBackToBack) {
  constexpr int kConfigsOfEachKind = 2;
  const auto matrices = backend_->allocate(3 * kChainMatrixBytes);
  const Problem problem = chain_on(matrices->data()).front().problem;
  std::map<std::pair<std::string, bool>, int> tried;
  for (const Candidate& candidate : backend_->candidates(problem)) {
    int& count = tried[{candidate.config.family, candidate.reads_b_early}];
    try {
      if (count < kConfigsOfEachKind) {
        expect_chain_in_order(*backend_, backend_->build(problem, candidate.config), *matrices);
        ++count;
      }
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::kUnsupported) << error.what();
    }
  }
  for (const auto& [kind, count] : tried) {
    EXPECT_GT(count, 0) << kind.first;
  }
}

}  // namespace
}  // namespace gemmd::conformance
