#include "kernels/cuda/hopper/launch.h"

#include <algorithm>
#include <array>

#include "kernels/core/grouping.h"
#include "kernels/core/quantized.h"
#include "kernels/cuda/runtime/capture.h"

namespace gemmd::cuda {
namespace {

// With more rows of A, a GEMM is not bound by reading B.
constexpr int64_t kMostRows = 128;

// With more, a GEMM loses by starting beside another library's kernel.
constexpr int64_t kMostRowsOfForcedStart = 512;

// Asking for more gains nothing, and would delay the kernels in between.
constexpr int64_t kMostPrefetchedBytes = 4 << 20;

struct CapturedKernel {
  CUstream stream;  // Only a kernel on the same stream is sure to be on the same device.
  CapturePoint point;
  HopperArguments arguments;
};

// The last that this thread captured with a constant B.
thread_local std::optional<CapturedKernel> last_captured;

auto addresses_of(HopperArguments& arguments) {
  return std::to_array<void*>({&arguments.gemm, &arguments.settings, &arguments.map_a,
                               &arguments.map_last_a, &arguments.map_b, &arguments.map_out,
                               &arguments.next, &arguments.last_box, arguments.other_weights.data(),
                               &arguments.workspace});
}

// If the driver declines, the kernel stays as it was, and asks for nothing.
void set_prefetch_target(CapturedKernel& kernel, const Gemm& next) {
  const Extent b = extent_of(next.problem, Role::kB);
  CUDA_KERNEL_NODE_PARAMS launch = {};
  if (next.problem.m > kMostRows || is_grouped(next.problem) || next.b.pitch != b.columns ||
      driver().cuGraphKernelNodeGetParams(kernel.point.node, &launch) != CUDA_SUCCESS) {
    return;
  }
  const int64_t bytes = std::min(b.rows * b.columns * b.element_bytes, kMostPrefetchedBytes);
  kernel.arguments.next = {static_cast<const char*>(next.b.data),
                           static_cast<int>(bytes / device::kNextWeightsPieceBytes)};
  auto addresses = addresses_of(kernel.arguments);
  launch.kernelParams = addresses.data();
  driver().cuGraphKernelNodeSetParams(kernel.point.node, &launch);
}

// The stages that a constant B would fill early go no further than L2, which is coherent. They come
// a little at a time, so as not to delay the other kernel, but packed weights cannot be read so.
void keep_nothing_early(device::Pipeline& pipeline, const Problem& problem) {
  if (pipeline.constant_b != 0) {
    (is_packed(problem) ? pipeline.prefetch_stages : pipeline.warm_stages) += pipeline.stages;
    pipeline.constant_b = 0;
  }
}

}  // namespace

void launch_hopper(const Context& context, const Launch& launch, const Gemm& gemm,
                   HopperArguments arguments, CUstream stream) {
  const std::optional<CapturePoint> before = capture_point(stream);
  std::optional<ForcedStart> forced;
  if (before && gemm.problem.m <= kMostRowsOfForcedStart && !lets_next_start(*before) &&
      forced.emplace(stream, *before).applies()) {
    // That kernel may be a write to the weights that a PyTorch layer has missed, as through .data.
    keep_nothing_early(arguments.settings.pipeline, gemm.problem);
  }
  const bool prefetches = before && gemm.constant_b;
  // Straight after the other, this kernel starts early and asks for its weights itself.
  if (prefetches && last_captured && last_captured->stream == stream &&
      last_captured->point.capture == before->capture &&
      last_captured->point.node != before->node) {
    set_prefetch_target(*last_captured, gemm);
  }
  context.launch_with(launch, stream, addresses_of(arguments).data());
  if (const auto after = prefetches ? capture_point(stream) : std::nullopt; after && after->node) {
    last_captured = {stream, *after, arguments};
  }
}

}  // namespace gemmd::cuda
