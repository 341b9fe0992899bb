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

// As in a model's step for one token: matrices 0 and 1 are weights, and each call reads the row of
// matrix 2 that the one before wrote.
std::vector<Gemm> decode_chain_on(std::byte* matrices) {
  const auto row = [&](int i) { return matrices + 2 * kChainMatrixBytes + 2 * kChainSide * i; };
  std::vector<Gemm> chain(8);
  for (int i = 0; i < std::ssize(chain); ++i) {
    chain[i] = checked(Gemm{.problem = {1, kChainSide, kChainSide},
                            .a = {row(i)},
                            .b = {matrices + i % 2 * kChainMatrixBytes},
                            .out = {row(i + 1)},
                            .alpha = 0.04F,
                            .constant_b = true});
  }
  return chain;
}

// Puts a kernel that takes no part in early starts before every third launch.
class Interrupted : public Executable {
 public:
  Interrupted(Backend& backend, const Executable& inner)
      : backend_(backend), inner_(inner), scratch_(backend.allocate(sizeof(float))) {}

  std::optional<std::string> refusal(const Gemm& gemm) const override {
    return inner_.refusal(gemm);
  }
  size_t workspace_bytes(const Problem& problem) const override {
    return inner_.workspace_bytes(problem);
  }
  void launch(const Gemm& gemm, Workspace workspace, Stream stream) const override {
    if (++launches_ % 3 == 0) {
      backend_.fill_normal(scratch_->data(), DType::kF32, 1, 0);
    }
    inner_.launch(gemm, workspace, stream);
  }

 private:
  Backend& backend_;
  const Executable& inner_;
  std::unique_ptr<Memory> scratch_;
  mutable int launches_ = 0;
};

void expect_chain_in_order(Backend& backend, const Plan& plan, const Memory& matrices,
                           const std::vector<Gemm>& chain) {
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
  const Interrupted interrupted(backend, *executable);
  const auto replay = backend.record(interrupted, chain, workspace);
  EXPECT_TRUE(result_of([&] { replay->time_us(); }) == one_by_one) << to_string(plan.config);
}

void expect_each_kind_in_order(Backend& backend, std::vector<Gemm> (*make_chain)(std::byte*)) {
  constexpr int kConfigsOfEachKind = 2;
  const auto matrices = backend.allocate(3 * kChainMatrixBytes);
  const std::vector<Gemm> chain = make_chain(matrices->data());
  const Problem problem = chain.front().problem;
  std::map<std::pair<std::string, bool>, int> tried;
  for (const Candidate& candidate : backend.candidates(problem)) {
    int& count = tried[{candidate.config.family, candidate.reads_b_early}];
    try {
      if (count < kConfigsOfEachKind) {
        expect_chain_in_order(backend, backend.build(problem, candidate.config), *matrices, chain);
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

TEST_P(Conformance, DependentCallsGiveTheSameBitsBackToBack) {
  expect_each_kind_in_order(*backend_, chain_on);
}

TEST_P(Conformance, ADecodeStepGivesTheSameBitsInAGraph) {
  expect_each_kind_in_order(*backend_, decode_chain_on);
}

}  // namespace
}  // namespace gemmd::conformance
