#pragma once

#include <cuda.h>

#include <string_view>

#include "kernels/cuda/runtime/library.h"

// clang-format off
#define GEMMD_DRIVER_FUNCTIONS(X)                                                                  \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString)                            \
  X(cuDeviceGet) X(cuDeviceGetCount) X(cuDeviceGetAttribute) X(cuDeviceGetName) X(cuDeviceGetUuid) \
  X(cuDeviceTotalMem) X(cuDevicePrimaryCtxRetain)                                                  \
  X(cuCtxGetCurrent) X(cuCtxPushCurrent) X(cuCtxPopCurrent)                                        \
  X(cuModuleLoadData) X(cuModuleGetFunction) X(cuFuncSetAttribute) X(cuLaunchKernelEx)             \
  X(cuOccupancyMaxActiveClusters) X(cuTensorMapEncodeTiled)                                        \
  X(cuMemAlloc) X(cuMemFree) X(cuMemGetInfo) X(cuMemGetAddressRange) X(cuPointerGetAttribute)      \
  X(cuMemcpyAsync) X(cuMemsetD8Async)                                                              \
  X(cuMemHostRegister) X(cuMemHostUnregister) X(cuMemHostGetDevicePointer)                         \
  X(cuIpcGetMemHandle) X(cuIpcOpenMemHandle) X(cuIpcCloseMemHandle)                                \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamIsCapturing)               \
  X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuThreadExchangeStreamCaptureMode)               \
  X(cuGraphInstantiateWithFlags) X(cuGraphUpload) X(cuGraphLaunch) X(cuGraphDestroy)               \
  X(cuGraphExecDestroy) X(cuGraphKernelNodeGetParams) X(cuGraphKernelNodeSetParams)                \
  X(cuGraphNodeGetType) X(cuGraphGetNodes)                                                         \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventSynchronize) X(cuEventElapsedTime)
// clang-format on

namespace gemmd::cuda {

struct Driver {
  GEMMD_DRIVER_FUNCTIONS(GEMMD_DECLARE_FUNCTION)

  // The toolkits' headers differ on these, and drivers before 12.3 have other forms.
  CUresult (*capture_info)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                           const CUgraphNode**, const CUgraphEdgeData**, size_t*) = nullptr;
  CUresult (*node_dependencies)(CUgraphNode, CUgraphNode*, CUgraphEdgeData*, size_t*) = nullptr;
  CUresult (*graph_edges)(CUgraph, CUgraphNode*, CUgraphNode*, CUgraphEdgeData*, size_t*) = nullptr;
  CUresult (*update_capture)(CUstream, CUgraphNode*, const CUgraphEdgeData*, size_t,
                             unsigned) = nullptr;

  int version = 0;  // 13000 for CUDA 13.0.
};

// Loads and starts the driver on first use. Throws kUnavailable, with the reason, if it cannot.
const Driver& driver();

// The newest CUDA whose code the driver runs; with no driver, the one that gemmd was built with.
int usable_cuda_major();

// Throws an Error that says what was being done, unless `result` is success.
void check(CUresult result, std::string_view doing);

inline CUdeviceptr device_address(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

inline std::byte* as_pointer(CUdeviceptr address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace gemmd::cuda
