#include "kernels/cuda/launcher.h"

#include "kernels/cuda/step.h"
#include "kernels/fail.h"
#include "kernels/rounding.h"

namespace gemmd::cuda {
namespace {

std::unique_ptr<LoadedStep> load_step(Context& context, const Step& step) {
  const std::string& rule = step.rule.family;
  if (rule == "repack") {
    return load_repack(context, step);
  }
  if (rule == "tiled") {
    return load_tiled(context, step);
  }
  if (rule == "cublaslt") {
    return load_cublaslt(context, step);
  }
  fail(ErrorCode::kUnsupported, "the plan has a step of the unknown kind {}", rule);
}

size_t aligned_workspace_bytes(const LoadedStep& step, const Problem& problem) {
  return round_up(static_cast<int64_t>(step.workspace_bytes(problem)), kWorkspaceAlignmentBytes);
}

class GpuExecutable : public Executable {
 public:
  GpuExecutable(Context& context, const Plan& plan) : context_(context), problem_(plan.problem) {
    if (plan.steps.empty()) {
      fail(ErrorCode::kUnsupported, "the plan has no steps");
    }
    for (const Step& step : plan.steps) {
      steps_.push_back(load_step(context, step));
    }
  }

  std::optional<std::string> refusal(const Gemm& gemm) const override {
    std::optional<std::string> reason = mismatch(problem_, gemm.problem);
    const Context::Scope scope(context_);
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
    const Context::Scope scope(context_);
    check_launchable(*this, gemm, workspace);
    Gemm seen = gemm;
    auto* unused = static_cast<std::byte*>(workspace.data);
    for (const auto& step : steps_) {
      std::byte* own = unused;
      unused += aligned_workspace_bytes(*step, seen.problem);
      step->launch(seen, own, stream);
      step->transform(seen, own);
    }
  }

 private:
  const Context& context_;
  Problem problem_;
  std::vector<std::unique_ptr<LoadedStep>> steps_;
};

class GpuLauncher : public Launcher {
 public:
  explicit GpuLauncher(int ordinal) : context_(Context::of(ordinal)) {}

  std::unique_ptr<Executable> load(const Plan& plan) override {
    check_loadable(plan, context_.arch());
    const Context::Scope scope(context_);
    const Context::BesideCapture beside_capture;
    return std::make_unique<GpuExecutable>(context_, plan);
  }

  void synchronize(Stream stream) override {
    const Context::Scope scope(context_);
    check(driver().cuStreamSynchronize(static_cast<CUstream>(stream)), "finish the stream's work");
  }

  bool is_capturing(Stream stream) override {
    const Context::Scope scope(context_);
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUresult result = driver().cuStreamIsCapturing(static_cast<CUstream>(stream), &status);
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) {
      return true;
    }
    check(result, "ask whether the stream is being captured");
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  SharedAllocation share(const void* address) override {
    const Context::Scope scope(context_);
    int has_handle = 0;
    check(
        driver().cuPointerGetAttribute(&has_handle, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                       device_address(address)),
        "share memory that is not the GPU's");
    if (has_handle == 0) {
      fail(ErrorCode::kUnsupported,
           "the memory comes from an allocator with no IPC handles, such as PyTorch's expandable "
           "segments, a stream-ordered pool or managed memory; take it from cudaMalloc, or launch "
           "the plan locally");
    }
    CUdeviceptr base = 0;
    size_t size_bytes = 0;
    CUipcMemHandle handle;
    check(driver().cuMemGetAddressRange(&base, &size_bytes, device_address(address)),
          "find the allocation to share");
    check(driver().cuIpcGetMemHandle(&handle, base), "make an IPC handle");
    return {std::string(handle.reserved, sizeof handle.reserved), as_pointer(base), size_bytes};
  }

 private:
  Context& context_;
};

}  // namespace

std::unique_ptr<Launcher> open_gpu_launcher(int ordinal) {
  return std::make_unique<GpuLauncher>(ordinal);
}

}  // namespace gemmd::cuda
