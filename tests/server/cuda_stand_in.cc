// Stands in for NVIDIA's driver, with one H100 that has no memory left. It answers what needs no
// context. Any other call fails, and prints which process made it. Its UUID starts with the text of
// CUDA_VISIBLE_DEVICES, and GEMMD_EXCLUSIVE_GPU puts it in exclusive-process mode.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

#include "kernels/cuda/runtime/driver.h"

namespace {

int attribute_value(int attribute) {
  const std::map<int, int> known = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 227 << 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_MODE,
       std::getenv("GEMMD_EXCLUSIVE_GPU") != nullptr ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : 0},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 5120},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 50 << 20}};
  constexpr int kClockKhz = 2'000'000;
  return known.contains(attribute) ? known.at(attribute) : kClockKhz;
}

// Each call that is answered has its result first.
CUresult answer(std::string_view name, void* result, int selector) {
  const auto give = [&](const auto& value) {
    std::memcpy(result, &value, sizeof value);
    return CUDA_SUCCESS;
  };
  if (name == "cuInit" || name.starts_with("cuGetError")) {
    return CUDA_SUCCESS;
  }
  const std::map<std::string_view, int> numbers = {
      {"cuDriverGetVersion", CUDA_VERSION},
      {"cuDeviceGetCount", 1},
      {"cuDeviceGet", 0},
      {"cuDeviceGetAttribute", attribute_value(selector)}};
  if (numbers.contains(name)) {
    return give(numbers.at(name));
  }
  if (name == "cuDeviceGetName") {
    return give("Stand-in");
  }
  if (name == "cuDeviceGetUuid") {
    CUuuid uuid = {};
    const char* mask = std::getenv("CUDA_VISIBLE_DEVICES");
    std::string_view(mask != nullptr ? mask : "").copy(uuid.bytes, sizeof uuid.bytes);
    return give(uuid);
  }
  if (name == "cuDeviceTotalMem") {
    return give(size_t{80} << 30);
  }
  std::fprintf(stderr, "process %d called %s\n", getpid(), name.data());
  return CUDA_ERROR_OUT_OF_MEMORY;
}

}  // namespace

// The label is the name as cuda.h's macros rewrite it.
#define GEMMD_LABEL(name) #name
#define GEMMD_STAND_IN(name)                                                   \
  CUresult stand_in_##name(void* result, int selector) asm(GEMMD_LABEL(name)); \
  CUresult stand_in_##name(void* result, int selector) { return answer(#name, result, selector); }

GEMMD_DRIVER_FUNCTIONS(GEMMD_STAND_IN)
GEMMD_STAND_IN(cuStreamGetCaptureInfo_v3)
GEMMD_STAND_IN(cuGraphNodeGetDependencies_v2)
GEMMD_STAND_IN(cuGraphGetEdges_v2)
GEMMD_STAND_IN(cuStreamUpdateCaptureDependencies_v2)
