#pragma once

#include <string_view>

#include "kernels/hip/declarations.h"
#include "kernels/hip/library.h"

namespace gemmd::hip {

struct Api {
  Library library = {"libamdhip64.so.7", "libamdhip64.so.6"};
  GEMMD_HIP_FUNCTION(hipInit);
  GEMMD_HIP_FUNCTION(hipGetErrorName);
  GEMMD_HIP_FUNCTION(hipGetErrorString);
  GEMMD_HIP_FUNCTION(hipGetLastError);
  GEMMD_HIP_FUNCTION(hipGetDeviceCount);
  GEMMD_HIP_FUNCTION(hipGetDevice);
  GEMMD_HIP_FUNCTION(hipSetDevice);
  GEMMD_HIP_FUNCTION(hipGetDevicePropertiesR0600);
  GEMMD_HIP_FUNCTION(hipDeviceGetAttribute);
  GEMMD_HIP_FUNCTION(hipDeviceGetPCIBusId);
  GEMMD_HIP_FUNCTION(hipModuleLoadData);
  GEMMD_HIP_FUNCTION(hipModuleGetFunction);
  GEMMD_HIP_FUNCTION(hipModuleLaunchKernel);
  GEMMD_HIP_FUNCTION(hipMalloc);
  GEMMD_HIP_FUNCTION(hipFree);
  GEMMD_HIP_FUNCTION(hipMemGetInfo);
  GEMMD_HIP_FUNCTION(hipMemGetAddressRange);
  GEMMD_HIP_FUNCTION(hipMemcpyAsync);
  GEMMD_HIP_FUNCTION(hipMemsetAsync);
  GEMMD_HIP_FUNCTION(hipHostRegister);
  GEMMD_HIP_FUNCTION(hipHostUnregister);
  GEMMD_HIP_FUNCTION(hipHostGetDevicePointer);
  GEMMD_HIP_FUNCTION(hipIpcGetMemHandle);
  GEMMD_HIP_FUNCTION(hipIpcOpenMemHandle);
  GEMMD_HIP_FUNCTION(hipIpcCloseMemHandle);
  GEMMD_HIP_FUNCTION(hipStreamCreateWithFlags);
  GEMMD_HIP_FUNCTION(hipStreamDestroy);
  GEMMD_HIP_FUNCTION(hipStreamSynchronize);
  GEMMD_HIP_FUNCTION(hipStreamIsCapturing);
  GEMMD_HIP_FUNCTION(hipStreamBeginCapture);
  GEMMD_HIP_FUNCTION(hipStreamEndCapture);
  GEMMD_HIP_FUNCTION(hipThreadExchangeStreamCaptureMode);
  GEMMD_HIP_FUNCTION(hipGraphInstantiate);
  GEMMD_HIP_FUNCTION(hipGraphLaunch);
  GEMMD_HIP_FUNCTION(hipGraphDestroy);
  GEMMD_HIP_FUNCTION(hipGraphExecDestroy);
  GEMMD_HIP_FUNCTION(hipEventCreate);
  GEMMD_HIP_FUNCTION(hipEventDestroy);
  GEMMD_HIP_FUNCTION(hipEventRecord);
  GEMMD_HIP_FUNCTION(hipEventSynchronize);
  GEMMD_HIP_FUNCTION(hipEventElapsedTime);
};

// Loads and starts the runtime on first use. Throws kUnavailable, with the reason, if it cannot.
const Api& api();

// Throws an Error that says what was being done, unless `status` is success.
void check(Status status, std::string_view doing);

}  // namespace gemmd::hip
