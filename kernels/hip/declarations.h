#pragma once

// The part of the HIP runtime and hipRTC that gemmd calls, as ROCm 6 and 7 both have it. Handles
// are void*, and enums are int.

#include <cstddef>
#include <cstdint>

namespace gemmd::hip {

enum Status : int {
  kSuccess = 0,
  kErrorInvalidValue = 1,
  kErrorOutOfMemory = 2,
  kErrorInvalidImage = 200,
  kErrorInvalidContext = 201,
  kErrorNoBinaryForGpu = 209,
  kErrorEccNotCorrectable = 214,
  kErrorInvalidHandle = 400,
  kErrorIllegalAddress = 700,
  kErrorLaunchOutOfResources = 701,
  kErrorLaunchTimeOut = 702,
  kErrorAssert = 710,
  kErrorLaunchFailure = 719,
  kErrorNotSupported = 801,
  kErrorStreamCaptureImplicit = 906,
};

enum class Attribute : int {
  kClockRate = 5,  // In kHz, as is the memory's.
  kL2CacheSize = 19,
  kMemoryBusWidth = 59,
  kMemoryClockRate = 60,
  kMultiprocessorCount = 63,
  kMaxSharedMemoryPerBlock = 74,
};

inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kHostRegisterMapped = 2;
inline constexpr unsigned kIpcMemLazyEnablePeerAccess = 1;
inline constexpr int kMemcpyDefault = 4;
inline constexpr int kStreamCaptureModeRelaxed = 2;

// hipDeviceProp_tR0600. The layout is fixed by the suffix of the function that fills it.
struct DeviceProperties {
  char name[256];
  char uuid[16];
  char unread_before_memory[16];
  size_t memory_bytes;
  char unread_before_arch[864];
  char arch[256];  // "gfx942:sramecc+:xnack-"
  char unread_at_end[56];
};
static_assert(offsetof(DeviceProperties, arch) == 1160 && sizeof(DeviceProperties) == 1472);

struct IpcHandle {
  char bytes[64];
};

extern "C" {

Status hipInit(unsigned flags);
const char* hipGetErrorName(Status status);
const char* hipGetErrorString(Status status);
Status hipGetLastError();
Status hipGetDeviceCount(int* count);
Status hipGetDevice(int* ordinal);
Status hipSetDevice(int ordinal);
Status hipGetDevicePropertiesR0600(DeviceProperties* properties, int ordinal);
Status hipDeviceGetAttribute(int* value, Attribute attribute, int ordinal);
Status hipDeviceGetPCIBusId(char* text, int length, int ordinal);

Status hipModuleLoadData(void** module, const void* image);
Status hipModuleGetFunction(void** function, void* module, const char* name);
Status hipModuleLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                             unsigned block_x, unsigned block_y, unsigned block_z,
                             unsigned shared_bytes, void* stream, void** arguments, void** extra);

Status hipMalloc(void** address, size_t bytes);
Status hipFree(void* address);
Status hipMemGetInfo(size_t* free, size_t* total);
Status hipMemGetAddressRange(void** base, size_t* bytes, void* address);
Status hipMemcpyAsync(void* to, const void* from, size_t bytes, int kind, void* stream);
Status hipMemsetAsync(void* to, int byte, size_t bytes, void* stream);
Status hipHostRegister(void* host, size_t bytes, unsigned flags);
Status hipHostUnregister(void* host);
Status hipHostGetDevicePointer(void** address, void* host, unsigned flags);
Status hipIpcGetMemHandle(IpcHandle* handle, void* base);
Status hipIpcOpenMemHandle(void** address, IpcHandle handle, unsigned flags);
Status hipIpcCloseMemHandle(void* address);

Status hipStreamCreateWithFlags(void** stream, unsigned flags);
Status hipStreamDestroy(void* stream);
Status hipStreamSynchronize(void* stream);
Status hipStreamIsCapturing(void* stream, int* capture_status);
Status hipStreamBeginCapture(void* stream, int mode);
Status hipStreamEndCapture(void* stream, void** graph);
Status hipThreadExchangeStreamCaptureMode(int* mode);
Status hipGraphInstantiate(void** ready, void* graph, void** failed_node, char* log,
                           size_t log_bytes);
Status hipGraphLaunch(void* ready, void* stream);
Status hipGraphDestroy(void* graph);
Status hipGraphExecDestroy(void* ready);
Status hipEventCreate(void** event);
Status hipEventDestroy(void* event);
Status hipEventRecord(void* event, void* stream);
Status hipEventSynchronize(void* event);
Status hipEventElapsedTime(float* time_ms, void* start, void* end);

// These return 0 for success.
const char* hiprtcGetErrorString(int result);
int hiprtcCreateProgram(void** program, const char* text, const char* name, int header_count,
                        const char** header_texts, const char** header_names);
int hiprtcDestroyProgram(void** program);
int hiprtcCompileProgram(void* program, int option_count, const char** options);
int hiprtcGetProgramLogSize(void* program, size_t* bytes);
int hiprtcGetProgramLog(void* program, char* log);
int hiprtcGetCodeSize(void* program, size_t* bytes);
int hiprtcGetCode(void* program, char* code);
}

}  // namespace gemmd::hip
