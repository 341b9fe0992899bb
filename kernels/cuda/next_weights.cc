#include "kernels/cuda/next_weights.h"

#include <algorithm>
#include <array>

#include "kernels/cuda/capture.h"
#include "kernels/cuda/driver.h"
#include "kernels/gpu/device/arguments.h"

namespace gemmd::cuda {
namespace {

// With more, a GEMM is not bound by reading B.
constexpr int64_t kMostTokens = 128;

// Asking for more gains nothing, and would delay the kernels in between.
constexpr int64_t kMostBytes = 4 << 20;

// gemmd_hopper's, of which the last is the NextWeights.
constexpr size_t kKernelParameters = 6;

// This thread's last such kernel. Only one on the same stream is sure to be on the same device.
thread_local CUstream awaiting_stream = nullptr;
thread_local std::optional<CapturePoint> awaiting_kernel;

device::NextWeights start_of_b(const Gemm& gemm) {
  const Extent b = extent_of(gemm.problem, Role::kB);
  const int64_t bytes = std::min(b.rows * b.columns * b.element_bytes, kMostBytes);
  return {static_cast<const char*>(gemm.b.data),
          static_cast<int>(bytes / device::kNextWeightsPieceBytes)};
}

// If the driver declines, the kernel stays as it was, and asks for nothing.
void tell(CUgraphNode kernel, device::NextWeights next) {
  CUDA_KERNEL_NODE_PARAMS launch = {};
  if (driver().cuGraphKernelNodeGetParams(kernel, &launch) == CUDA_SUCCESS &&
      launch.kernelParams != nullptr) {
    std::array<void*, kKernelParameters> parameters = {};
    std::copy_n(launch.kernelParams, parameters.size(), parameters.begin());
    parameters.back() = &next;
    launch.kernelParams = parameters.data();
    driver().cuGraphKernelNodeSetParams(kernel, &launch);
  }
}

}  // namespace

void announce_weights(const Gemm& gemm, CUstream stream) {
  if (!awaiting_kernel || awaiting_kernel->node == nullptr || awaiting_stream != stream ||
      gemm.problem.m > kMostTokens || gemm.b.pitch != extent_of(gemm.problem, Role::kB).columns) {
    return;
  }
  // Straight after the other, this kernel starts early and asks for itself.
  const std::optional<CapturePoint> point = capture_point(stream);
  if (point && point->capture == awaiting_kernel->capture && point->node != awaiting_kernel->node) {
    tell(awaiting_kernel->node, start_of_b(gemm));
  }
}

void await_next_weights(CUstream stream) {
  awaiting_stream = stream;
  awaiting_kernel = capture_point(stream);
}

}  // namespace gemmd::cuda
