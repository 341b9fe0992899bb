#include "kernels/gpu/step.h"

#include "kernels/core/fail.h"
#include "kernels/core/operands.h"
#include "kernels/core/rounding.h"
#include "kernels/core/siblings.h"

namespace gemmd::gpu {
namespace {

size_t aligned_workspace_bytes(const LoadedStep& step, const Problem& problem) {
  return round_up(static_cast<int64_t>(step.workspace_bytes(problem)), kWorkspaceAlignmentBytes);
}

class GpuExecutable : public Executable {
 public:
  GpuExecutable(const Runtime& runtime, const Problem& problem,
                std::vector<std::unique_ptr<LoadedStep>> steps)
      : runtime_(runtime), problem_(problem), steps_(std::move(steps)) {
    if (steps_.empty()) {
      fail(ErrorCode::kUnsupported, "the plan has no steps");
    }
  }

  std::optional<std::string> refusal(const Gemm& gemm) const override {
    std::optional<std::string> reason = mismatch(problem_, gemm.problem);
    const Runtime::Scope scope(runtime_);
    Gemm seen = gemm;
    for (auto step = steps_.begin(); step != steps_.end() && !reason; ++step) {
      reason = (*step)->refusal(seen);
      (*step)->transform(seen, nullptr);
    }
    return reason;
  }

  size_t workspace_bytes(const Problem& problem) const override {
    Problem seen = problem;
    size_t bytes = 0;
    for (const auto& step : steps_) {
      bytes += aligned_workspace_bytes(*step, seen);
      step->transform(seen);
    }
    return bytes;
  }

  void launch(const Gemm& gemm, Workspace workspace, Stream stream) const override {
    const Runtime::Scope scope(runtime_);
    check_launchable(*this, gemm, workspace);
    launch_from(0, gemm, static_cast<std::byte*>(workspace.data), stream);
  }

 private:
  void launch_from(size_t first, const Gemm& gemm, std::byte* workspace, Stream stream) const {
    const LoadedStep& step = *steps_[first];
    step.launch(gemm, workspace, stream);
    if (first + 1 < steps_.size()) {
      Gemm seen = gemm;
      step.transform(seen, workspace);
      launch_from(first + 1, seen, workspace + aligned_workspace_bytes(step, gemm.problem), stream);
    }
    step.conclude(gemm, workspace, stream);
  }

  const Runtime& runtime_;
  Problem problem_;
  std::vector<std::unique_ptr<LoadedStep>> steps_;
};

}  // namespace

std::unique_ptr<Executable> run_in_order(const Runtime& runtime, const Problem& problem,
                                         std::vector<std::unique_ptr<LoadedStep>> steps) {
  return std::make_unique<GpuExecutable>(runtime, problem, std::move(steps));
}

device::GroupedArguments arguments_of(const Gemm& gemm) {
  const Problem& p = gemm.problem;
  // An empty operand's address may be anything.
  const auto input = [&](Role role) {
    return view_of(extent_of(p, role).empty() ? Operand{} : gemm[role]);
  };
  const device::GemmArguments plain = {.m = static_cast<int>(p.m),
                                       .n = static_cast<int>(p.n),
                                       .k = static_cast<int>(p.k),
                                       .batch = static_cast<int>(p.batch),
                                       .a = input(Role::kA),
                                       .b = input(Role::kB),
                                       .out = view_of(gemm.out),
                                       .bias = view_of(gemm.bias),
                                       .bias_grad = view_of(gemm.bias_grad),
                                       .scale_a = input(Role::kScaleA),
                                       .scale_b = input(Role::kScaleB),
                                       .pre_activation = view_of(gemm.pre_activation),
                                       .scale_out = static_cast<const float*>(gemm.scale_out.data),
                                       .amax = static_cast<unsigned*>(gemm.amax.data),
                                       .alpha = gemm.alpha,
                                       .beta = gemm.beta};
  device::GroupedArguments all = {};
  static_cast<device::GemmArguments&>(all) = plain;
  all.gate = input(Role::kGate);
  all.gate_bias = view_of(gemm.gate_bias);
  all.scale_gate = input(Role::kScaleGate);
  all.pre_gate = view_of(gemm.pre_gate);
  all.residual = view_of(gemm.residual);
  all.b2 = input(Role::kB2);
  all.b3 = input(Role::kB3);
  all.bias2 = view_of(gemm.bias2);
  all.bias3 = view_of(gemm.bias3);
  all.b2_column = static_cast<int>(sibling_with(p, Role::kB2).first_column);
  all.b3_column = static_cast<int>(sibling_with(p, Role::kB3).first_column);
  if (is_grouped(p)) {
    const Problem output = seen_from(OperandSide::kOutput, p);
    all.m = static_cast<int>(output.m);
    all.batch = static_cast<int>(output.batch);
    all.table = static_cast<const device::Group*>(gemm.ends.data);
    all.order = has_ids(p) && all.table != nullptr ? static_cast<const int*>(gemm.ends.data) - all.m
                                                   : nullptr;
    all.id_words = static_cast<const unsigned*>(gemm.ids.data);
    all.words_in_id = p.int64_indices ? 2 : 1;
    all.groups = static_cast<int>(p.batch);
  }
  return all;
}

void clear_amax(const Runtime& runtime, const Gemm& gemm, Stream stream) {
  if (gemm.amax.data != nullptr) {
    runtime.fill(gemm.amax.data, 0, sizeof(float), stream);
  }
}

std::optional<std::string> misalignment(const Problem& problem, Role role) {
  const int alignment = problem.*spec_of(role).alignment;
  if (alignment == kMaxAlignmentBytes || extent_of(problem, role).empty()) {
    return std::nullopt;
  }
  return fmt::format("the plan needs operand {} to be aligned to {} bytes, but it is aligned to {}",
                     name_of(role), kMaxAlignmentBytes, alignment);
}

}  // namespace gemmd::gpu
