// cuBLASLt's algorithms as a family, alone or after our repacks.

#include "kernels/cuda/cublaslt_step.h"
#include "kernels/cuda/families.h"
#include "kernels/fail.h"
#include "kernels/formats.h"
#include "kernels/gpu/repack.h"
#include "kernels/rounding.h"

namespace gemmd::cuda {
namespace {

constexpr int kLtWorkspaceBytes = 32 << 20;  // What NVIDIA advises for Hopper.
constexpr int kLtAlgorithms = 8;
constexpr int kLtShortlisted = 4;

Lowering lower_for_lt(const Problem& problem, bool repack) {
  return repack ? lower(problem, Diet::kVendor) : Lowering{{}, problem};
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
  if (p.activation != Activation::kNone || p.pre_activation || p.amax) {
    return "cuBLASLt's activations and amax treat NaN and infinity otherwise than gemmd's";
  }
  if (p.has_bias_grad() && (p.has_bias() || p.a_is_k_major() || p.bias_grad_dtype != p.out_dtype)) {
    return "cuBLASLt's bias gradient comes alone, in the output's type, from an A stored [K,M]";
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

// A call with the problem's alignments, for questions to the library.
Gemm typical_call(const Problem& problem) {
  Gemm gemm = {.problem = problem};
  for (const Role role : kRoles) {
    const Extent extent = extent_of(problem, role);
    gemm[role] = {as_pointer(kWorkspaceAlignmentBytes), extent.columns, 0};
  }
  const auto pad = [&](Role role, int alignment) {
    const Extent extent = extent_of(problem, role);
    gemm[role].pitch = round_up(extent.columns, alignment / extent.element_bytes);
    gemm[role].batch_stride = gemm[role].pitch * extent.rows;
  };
  pad(Role::kA, problem.a_alignment);
  pad(Role::kB, problem.b_alignment);
  pad(Role::kOut, problem.out_alignment);
  gemm.bias_grad.batch_stride = problem.m;
  return gemm;
}

class LtFamily : public Family {
 public:
  explicit LtFamily(DeviceInfo device) : device_(std::move(device)) {}

  std::string name() const override { return "cublaslt"; }
  std::string fingerprint() const override { return cublaslt_version(); }

  void check(const Problem& problem, const Config& config) const override {
    const Lowering lowering = lower_for_lt(problem, read_lt(config).repack);
    if (const char* reason = lt_refusal(device_, problem, lowering)) {
      fail(ErrorCode::kUnsupported, "{}", reason);
    }
  }

  // Unverified, it is offered only where it is known to round once and to be quick.
  std::vector<Candidate> guesses(const Problem& problem) const override {
    const Problem& p = problem;
    const bool plain = !p.accumulate && !p.has_bias_grad() && p.a_dtype != DType::kF32 &&
                       p.scale != Scale::kRow && is_aligned(p);
    if (!plain || lt_refusal(device_, p, lower_for_lt(p, false)) != nullptr) {
      return {};
    }
    return {Candidate{{name()}, estimate_us(p)}};
  }

  std::vector<Candidate> candidates(const Problem& problem) const override {
    std::vector<Candidate> list;
    for (const bool repack : {false, true}) {
      const Lowering lowering = lower_for_lt(problem, repack);
      if ((repack && lowering.repacks.empty()) || lt_refusal(device_, problem, lowering)) {
        continue;
      }
      const Gemm gemm = typical_call(lowering.problem);
      // An unaligned call always runs the default, which is slow and needed only as the baseline.
      const int count = is_aligned(lowering.problem) ? kLtAlgorithms : 1;
      const auto results = LtCall(context(), gemm).heuristics(count, kLtWorkspaceBytes);
      for (int i = 0; i < std::ssize(results); ++i) {
        const LtConfig config = {i == 0 ? LtAlgorithm{} : LtCall::describe(results[i].algo),
                                 repack};
        list.push_back({i == 0 && !repack ? Config{name()} : to_config(config),
                        lowering.estimate_us + estimate_us(lowering.problem) * (1 + 0.02 * i),
                        i < kLtShortlisted});
      }
    }
    return list;
  }

  std::vector<Recipe> recipes(const Problem& problem, const Config& config) const override {
    const LtConfig values = read_lt(config);
    const Lowering lowering = lower_for_lt(problem, values.repack);
    const Gemm gemm = typical_call(lowering.problem);
    LtCall call(context(), gemm);
    std::optional<cublasLtMatmulHeuristicResult_t> result;
    if (values.chosen) {
      result = call.restore(values);
    } else if (const auto results = call.heuristics(1, kLtWorkspaceBytes); !results.empty()) {
      result = results.front();
    }
    if (!result || result->workspaceSize > kLtWorkspaceBytes) {
      fail(ErrorCode::kUnsupported, "cuBLASLt has no such algorithm for the problem");
    }
    std::vector<Recipe> list = repack_recipes(problem, lowering);
    list.push_back(
        {.step = lt_step(values, result->workspaceSize), .workspace_bytes = result->workspaceSize});
    return list;
  }

 private:
  const Context& context() const { return Context::of(device_.ordinal); }

  // Nothing is known of the vendor's kernels but that they come near the hardware's limits.
  double estimate_us(const Problem& problem) const { return 4 + 1.3 * floor_us(device_, problem); }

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
