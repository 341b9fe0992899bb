// cuBLASLt's algorithms as a family, alone or after our repacks.

#include <algorithm>

#include "kernels/core/fail.h"
#include "kernels/core/formats.h"
#include "kernels/cuda/cublaslt/step.h"
#include "kernels/cuda/runtime/families.h"
#include "kernels/gpu/repack.h"

namespace gemmd::cuda {
namespace {

constexpr int kLtAlgorithms = 8;
constexpr int kLtShortlisted = 5;

Lowering lower_for_lt(const Problem& problem, bool repack) {
  return repack ? lower(problem, InputForm::kVendor) : Lowering{{}, problem};
}

// The library's quick kernels need the rows' lengths to be aligned, and not only their pitches.
bool is_aligned_without_padding(const Problem& problem) {
  Problem dense = problem;
  dense.a_alignment = dense.b_alignment = dense.out_alignment = 0;
  return is_aligned(problem) && is_aligned(checked(dense));
}

const char* lt_fp8_refusal(const DeviceInfo& device, const Problem& p) {
  if (device.arch == "sm_80" || device.arch == "sm_86" || device.arch == "sm_87") {
    return "this GPU has no FP8 arithmetic";
  }
  if (p.layout != Layout::kTN || (p.a_dtype == DType::kE5M2 && p.b_dtype == DType::kE5M2)) {
    return "cuBLASLt takes FP8 only in layout TN, and not e5m2 on both sides";
  }
  if (!is_aligned(p) || p.k % 16 != 0 || p.n * size_bytes(p.out_dtype) % 16 != 0) {
    return "cuBLASLt takes FP8 only in rows that are multiples of 16 bytes, and so aligned";
  }
  if (p.scale == Scale::kMx || p.scale == Scale::kBlock ||
      (p.scale != Scale::kNone && p.batch > 1)) {
    return "cuBLASLt needs these scales in a layout of its own";
  }
  return is_fp8(p.out_dtype) && p.accumulate ? "cuBLASLt cannot accumulate into FP8" : nullptr;
}

// What can be told without a context; the library may still have no algorithm. `problem` is what
// the caller asked for, and `p` what the repacks leave.
const char* lt_refusal(const DeviceInfo& device, const Problem& problem, const Lowering& lowering) {
  const Problem& p = lowering.problem;
  if (p.flops() == 0) {
    return "cuBLASLt is not asked for empty problems";
  }
  if (p.has_bias_grad() && (p.a_is_k_major() || p.bias_grad_dtype != p.out_dtype)) {
    return "cuBLASLt's bias gradient has the output's type, and comes from an A stored [K,M]";
  }
  if (is_fnuz(p.b_dtype) || is_fnuz(p.out_dtype) ||
      size_bytes(p.a_dtype) != size_bytes(p.b_dtype)) {
    return "cuBLASLt has no fnuz types, and no 16-bit A with an FP8 B";
  }
  if (is_fp8(p.a_dtype)) {
    return lt_fp8_refusal(device, p);
  }
  const bool mx_is_applied = p.scale == Scale::kMx && !lowering.repacks.empty() &&
                             lowering.planes == 1 && problem.a_dtype != DType::kF32;
  if (p.scale != Scale::kNone && !mx_is_applied) {
    return "cuBLASLt scales only FP8 operands";
  }
  if ((p.out_dtype != p.a_dtype && p.out_dtype != DType::kF32) ||
      p.bias_dtype.value_or(p.out_dtype) != p.out_dtype) {
    return "cuBLASLt's output has the inputs' type or f32, and its bias the output's";
  }
  return nullptr;
}

class LtFamily : public Family {
 public:
  explicit LtFamily(DeviceInfo device) : device_(std::move(device)) {}

  std::string name() const override { return "cublaslt"; }
  std::string fingerprint() const override {
    return cublaslt_version() + "+" + source_digest("repack.cu");
  }

  // Its activations and amax treat NaN and infinity otherwise than gemmd's.
  Support support() const override {
    return {kPlainProducts, kFp8Types, kScaleModes, "epilogue=bgradb"};
  }

  void check(const Problem& problem, const Config& config) const override {
    const Lowering lowering = lower_for_lt(problem, read_lt(config).repack);
    if (const char* reason = lt_refusal(device_, problem, lowering)) {
      fail(ErrorCode::kUnsupported, "{}", reason);
    }
  }

  std::optional<Config> stopgap(const Problem& problem) const override {
    const bool suits = rounds_once(problem) &&
                       lt_refusal(device_, problem, lower_for_lt(problem, false)) == nullptr;
    return suits ? std::optional(Config{name()}) : std::nullopt;
  }

  // Untuned, it is offered only where it is known to be quick as well.
  std::vector<Candidate> guesses(const Problem& problem) const override {
    if (!stopgap(problem) || problem.a_dtype == DType::kF32 ||
        !is_aligned_without_padding(problem)) {
      return {};
    }
    return {Candidate{{name()}, default_us(problem)}};
  }

  std::vector<Candidate> candidates(const Problem& problem) const override {
    std::vector<Candidate> list;
    for (const bool repack : {false, true}) {
      const Lowering lowering = lower_for_lt(problem, repack);
      if ((repack && lowering.repacks.empty()) || lt_refusal(device_, problem, lowering)) {
        continue;
      }
      const std::vector<LtAlgorithm> algorithms = algorithms_for(lowering.problem);
      for (int i = 0; i < std::ssize(algorithms); ++i) {
        list.push_back({i == 0 && !repack ? Config{name()} : to_config({algorithms[i], repack}),
                        lowering.estimate_us + default_us(lowering.problem) * (1 + 0.02 * i),
                        i < kLtShortlisted});
      }
    }
    return list;
  }

  // An algorithm that was chosen for one size may be far behind the default at another.
  std::optional<double> estimate_us(const Problem& problem, const Config& config) const override {
    const LtConfig values = read_lt(config);
    if (values.chosen) {
      return std::nullopt;
    }
    const Lowering lowering = lower_for_lt(problem, values.repack);
    return lowering.estimate_us + default_us(lowering.problem);
  }

  std::vector<PendingStep> steps(const Problem& problem, const Config& config) const override {
    const LtConfig values = read_lt(config);
    const Lowering lowering = lower_for_lt(problem, values.repack);
    const Gemm gemm = typical_call(lowering.problem);
    LtCall call(context(), gemm);
    std::optional<cublasLtMatmulHeuristicResult_t> result;
    if (values.chosen) {
      result = call.restore(values);
    } else if (const auto results = call.heuristics(1, default_offer_bytes(gemm.problem));
               !results.empty()) {
      result = results.front();
    }
    if (!result || result->workspaceSize > kLtWorkspaceBytes) {
      fail(ErrorCode::kUnsupported, "cuBLASLt has no such algorithm for the problem");
    }
    std::vector<PendingStep> list = steps_without_context(problem, config);
    list.back().workspace_bytes = result->workspaceSize;
    return list;
  }

  std::vector<PendingStep> steps_without_context(const Problem& problem,
                                                 const Config& config) const override {
    const LtConfig values = read_lt(config);
    std::vector<PendingStep> list = repack_steps(problem, lower_for_lt(problem, values.repack));
    list.push_back(
        {.step = lt_step(values, kLtWorkspaceBytes), .workspace_bytes = kLtWorkspaceBytes});
    return list;
  }

 private:
  const Context& context() const { return Context::of(device_.ordinal); }

  // The default comes first, and then the library's best ones for either offer of workspace.
  std::vector<LtAlgorithm> algorithms_for(const Problem& problem) const {
    const Gemm gemm = typical_call(problem);
    LtCall call(context(), gemm);
    std::vector<LtAlgorithm> algorithms;
    const auto add = [&](int count, size_t offer_bytes) {
      for (const auto& result : call.heuristics(count, offer_bytes)) {
        if (const LtAlgorithm algorithm = LtCall::describe(result.algo);
            std::ranges::count(algorithms, algorithm) == 0) {
          algorithms.push_back(algorithm);
        }
      }
    };
    add(1, default_offer_bytes(problem));
    if (algorithms.empty()) {
      return {};
    }
    // An unaligned call always runs the default, which is slow and needed only as the baseline.
    if (is_aligned(problem)) {
      add(1, kLtWorkspaceBytes);
      add(1, kLtSmallWorkspaceBytes);
      add(kLtAlgorithms, kLtWorkspaceBytes);
    }
    algorithms.front() = {};
    return algorithms;
  }

  // Nothing is known of the vendor's kernels but that they come near the hardware's limits. This is
  // low enough that, on an H100, a guess of ours that is estimated to be faster really is.
  double default_us(const Problem& problem) const {
    return 4.25 + 1.1 * floor_us(device_, problem);
  }

  DeviceInfo device_;
};

}  // namespace

std::unique_ptr<Family> cublaslt_family(const DeviceInfo& device) {
  try {
    cublaslt_version();
  } catch (const Error&) {
    return nullptr;
  }
  return std::make_unique<LtFamily>(device);
}

}  // namespace gemmd::cuda
