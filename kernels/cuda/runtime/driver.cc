#include "kernels/cuda/runtime/driver.h"

#include "kernels/core/fail.h"

namespace gemmd::cuda {
namespace {

std::string explain(const Driver& table, CUresult result) {
  const char* name = nullptr;
  const char* text = nullptr;
  table.cuGetErrorName(result, &name);
  table.cuGetErrorString(result, &text);
  return name ? fmt::format("{} ({})", text, name) : fmt::format("CUDA error {}", int{result});
}

Driver load_driver() {
  const Library library = Library::open_driver();
  Driver table;
  GEMMD_DRIVER_FUNCTIONS(GEMMD_BIND_FUNCTION)
  if (const CUresult result = table.cuInit(0); result != CUDA_SUCCESS) {
    fail(ErrorCode::kUnavailable, "NVIDIA's driver did not start: {}", explain(table, result));
  }
  table.cuDriverGetVersion(&table.version);
  if (table.version >= 12030) {
    library.bind(table.capture_info, "cuStreamGetCaptureInfo_v3", "cuStreamGetCaptureInfo_v3");
    library.bind(table.node_dependencies, "cuGraphNodeGetDependencies_v2",
                 "cuGraphNodeGetDependencies_v2");
    library.bind(table.graph_edges, "cuGraphGetEdges_v2", "cuGraphGetEdges_v2");
    library.bind(table.update_capture, "cuStreamUpdateCaptureDependencies_v2",
                 "cuStreamUpdateCaptureDependencies_v2");
  }
  return table;
}

ErrorCode code_of(CUresult result) {
  switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
      return ErrorCode::kResourceExhausted;
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_HANDLE:
    case CUDA_ERROR_INVALID_CONTEXT:
      return ErrorCode::kInvalidArgument;
    case CUDA_ERROR_NOT_SUPPORTED:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_CLUSTER_SIZE:
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
      return ErrorCode::kUnsupported;
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
      return ErrorCode::kDeviceFault;
    default:
      return ErrorCode::kInternal;
  }
}

}  // namespace

const Driver& driver() {
  static const Driver table = load_driver();
  return table;
}

int usable_cuda_major() {
  try {
    return std::min(driver().version, CUDA_VERSION) / 1000;
  } catch (const Error&) {
    return CUDA_VERSION / 1000;
  }
}

void check(CUresult result, std::string_view doing) {
  if (result != CUDA_SUCCESS) {
    fail(code_of(result), "could not {}: {}", doing, explain(driver(), result));
  }
}

}  // namespace gemmd::cuda
