#include "kernels/cuda/runtime/capture.h"

#include <algorithm>
#include <vector>

#include "kernels/cuda/runtime/driver.h"

namespace gemmd::cuda {
namespace {

thread_local std::optional<CapturePoint> after_own_kernel;

bool is_kernel_of_current_context(CUgraphNode node) {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  CUDA_KERNEL_NODE_PARAMS launch = {};
  CUcontext current = nullptr;
  return node != nullptr && driver().cuGraphNodeGetType(node, &type) == CUDA_SUCCESS &&
         type == CU_GRAPH_NODE_TYPE_KERNEL &&
         driver().cuGraphKernelNodeGetParams(node, &launch) == CUDA_SUCCESS &&
         driver().cuCtxGetCurrent(&current) == CUDA_SUCCESS && launch.ctx == current;
}

// Each search reads the whole graph, so in all they would take too long to capture a larger one.
constexpr size_t kMostSearchedNodes = 8192;

// Whether every node but `last` is known to have one that follows it.
bool ends_only_in(CUgraph graph, CUgraphNode last) {
  size_t nodes = 0;
  size_t count = 0;
  if (driver().cuGraphGetNodes(graph, nullptr, &nodes) != CUDA_SUCCESS ||
      nodes > kMostSearchedNodes ||
      driver().graph_edges(graph, nullptr, nullptr, nullptr, &count) != CUDA_SUCCESS) {
    return false;
  }
  std::vector<CUgraphNode> from(count);
  std::vector<CUgraphNode> to(count);
  std::vector<CUgraphEdgeData> edges(count);
  if (count > 0 &&
      driver().graph_edges(graph, from.data(), to.data(), edges.data(), &count) != CUDA_SUCCESS) {
    return false;
  }
  std::ranges::sort(from);
  from.erase(std::unique(from.begin(), from.end()), from.end());
  return from.size() + 1 == nodes && !std::ranges::binary_search(from, last);
}

// Sets the edge by which the next node captured will follow `node`.
bool set_edge(CUstream stream, CUgraphNode node, const CUgraphEdgeData& edge) {
  return driver().update_capture(stream, &node, &edge, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES) ==
         CUDA_SUCCESS;
}

// This stands for a programmatic event with triggerAtBlockStart, which CUDA guarantees to wait for
// every block. The same port with the default type is only a best effort.
constexpr CUgraphEdgeData kOnceBegun = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER,
                                        .to_port = 0,
                                        .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC,
                                        .reserved = {}};

}  // namespace

std::optional<CapturePoint> capture_point(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t capture = 0;
  CUgraph graph = nullptr;
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  if (driver().capture_info == nullptr ||
      driver().capture_info(stream, &status, &capture, &graph, &nodes, &edges, &count) !=
          CUDA_SUCCESS ||
      status != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    return std::nullopt;
  }
  return CapturePoint{capture, count == 1 ? nodes[0] : nullptr, graph};
}

bool starts_early(CUgraphNode node) {
  CUgraphNode before = nullptr;
  CUgraphEdgeData edge = {};
  size_t count = 1;
  return driver().node_dependencies(node, &before, &edge, &count) == CUDA_SUCCESS && count > 0 &&
         edge.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
}

void note_own_kernel(CUstream stream) { after_own_kernel = capture_point(stream); }

bool lets_next_start(const CapturePoint& point) {
  return point.node != nullptr && (point == after_own_kernel || starts_early(point.node));
}

ForcedStart::ForcedStart(CUstream stream, const CapturePoint& point)
    : stream_(stream),
      point_(point),
      applies_(is_kernel_of_current_context(point.node) && ends_only_in(point.graph, point.node) &&
               set_edge(stream, point.node, kOnceBegun)) {}

ForcedStart::~ForcedStart() {
  // If nothing was captured, the edge would go to a kernel that does not wait.
  if (applies_ && capture_point(stream_) == point_) {
    set_edge(stream_, point_.node, {});
  }
}

}  // namespace gemmd::cuda
