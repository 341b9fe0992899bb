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
constexpr uint64_t kMostBytes = 4 << 20;

// gemmd_hopper's, of which the last is the NextWeights.
constexpr size_t kKernelParameters = 6;

thread_local std::optional<CapturePoint> awaiting_kernel;

device::NextWeights start_of_b(const Gemm& gemm) {
  const uint64_t bytes = std::min(span_bytes(gemm, Role::kB), kMostBytes);
  return {static_cast<const char*>(gemm.b.data),
          static_cast<int>(bytes / device::kNextWeightsPieceBytes)};
}

}  // namespace

void announce_weights(const Gemm& gemm, CUstream stream) {
  if (!awaiting_kernel || awaiting_kernel->node == nullptr) {
    return;
  }
  const std::optional<CapturePoint> point = capture_point(stream);
  const bool is_dense = gemm.b.pitch == extent_of(gemm.problem, Role::kB).columns;
  // Straight after the other, this kernel starts early and asks for itself.
  if (!point || point->capture != awaiting_kernel->capture || point == awaiting_kernel ||
      gemm.problem.m > kMostTokens || !is_dense) {
    return;
  }
  CUDA_KERNEL_NODE_PARAMS node = {};
  check(driver().cuGraphKernelNodeGetParams(awaiting_kernel->node, &node),
        "read a captured launch");
  device::NextWeights next = start_of_b(gemm);
  std::array<void*, kKernelParameters> parameters = {};
  std::copy_n(node.kernelParams, parameters.size(), parameters.begin());
  parameters.back() = &next;
  node.kernelParams = parameters.data();
  check(driver().cuGraphKernelNodeSetParams(awaiting_kernel->node, &node),
        "change a captured launch");
}

void await_next_weights(CUstream stream) { awaiting_kernel = capture_point(stream); }

}  // namespace gemmd::cuda
