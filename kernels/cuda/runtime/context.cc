#include "kernels/cuda/runtime/context.h"

#include <array>
#include <limits>
#include <optional>

#include "kernels/core/fail.h"
#include "kernels/cuda/runtime/capture.h"
#include "kernels/cuda/runtime/hardware.h"

namespace gemmd::cuda {
namespace {

using LaunchAttributes = std::array<CUlaunchAttribute, 2>;

CUlaunchConfig configure(const Launch& launch, LaunchAttributes& attributes, bool names_cluster) {
  if (launch.blocks > std::numeric_limits<int>::max()) {
    fail(ErrorCode::kUnsupported, "the problem needs {} blocks, more than one launch can have",
         launch.blocks);
  }
  CUlaunchConfig config = {};
  config.gridDimX = launch.blocks;
  config.gridDimY = launch.block_rows;
  config.blockDimX = launch.threads;
  config.gridDimZ = config.blockDimY = config.blockDimZ = 1;
  config.sharedMemBytes = launch.shared_memory_bytes;
  config.attrs = attributes.data();
  if (names_cluster) {
    CUlaunchAttribute& cluster = attributes[config.numAttrs++];
    cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    cluster.value.clusterDim = {static_cast<unsigned>(launch.cluster_blocks), 1, 1};
  }
  return config;
}

}  // namespace

Context& Context::of(int ordinal) {
  static std::mutex mutex;
  static auto* contexts = new std::map<int, Context*>;
  const std::lock_guard lock(mutex);
  Context*& context = (*contexts)[ordinal];
  if (context == nullptr) {
    context = new Context(ordinal);
  }
  return *context;
}

Context::Context(int ordinal)
    : ordinal_(ordinal),
      arch_(arch_of(ordinal)),
      shared_memory_bytes_(
          attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)),
      overlaps_launches_(attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) >= 9) {
  const BesideCapture beside_capture(*this);
  const CUresult result = driver().cuDevicePrimaryCtxRetain(&context_, handle_of(ordinal));
  if (result != CUDA_SUCCESS &&
      attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == CU_COMPUTEMODE_EXCLUSIVE_PROCESS) {
    fail(ErrorCode::kUnavailable,
         "could not open the GPU, which is in exclusive-process mode while another process has it; "
         "run gemmctl tune and then gemmctl stop before the program starts");
  }
  check(result, "open the GPU");
}

int Context::enter() const {
  CUcontext current = nullptr;
  driver().cuCtxGetCurrent(&current);
  return current != context_ && driver().cuCtxPushCurrent(context_) == 0;
}

void Context::leave(int pushed) const {
  if (pushed != 0) {
    driver().cuCtxPopCurrent(nullptr);
  }
}

int Context::exchange_capture_mode(int mode) const {
  auto exchanged = static_cast<CUstreamCaptureMode>(mode);
  driver().cuThreadExchangeStreamCaptureMode(&exchanged);
  return exchanged;
}

Stream Context::create_stream() const {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "make a stream");
  return stream;
}

void Context::destroy_stream(Stream stream) const {
  driver().cuStreamDestroy(static_cast<CUstream>(stream));
}

void Context::synchronize(Stream stream) const {
  check(driver().cuStreamSynchronize(static_cast<CUstream>(stream)), "finish the stream's work");
}

Function Context::function(const std::string& code, const char* name, bool uses_shared_memory) {
  const std::lock_guard lock(mutex_);
  const auto module = modules_.try_emplace(code, nullptr).first;
  if (module->second == nullptr) {
    check(driver().cuModuleLoadData(&module->second, module->first.c_str()), "load a kernel");
  }
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, module->second, name), "find a kernel in its code");
  if (uses_shared_memory) {
    const auto set = [&](CUfunction_attribute attribute, int value) {
      check(driver().cuFuncSetAttribute(function, attribute, value), "give a kernel shared memory");
    };
    set(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_memory_bytes_);
    // Leaves room for the next kernel's blocks to start beside this one's.
    set(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
  }
  return function;
}

int Context::resident_clusters(const Launch& launch) {
  LaunchAttributes attributes = {};
  CUlaunchConfig config = configure(launch, attributes, true);
  config.gridDimX = launch.cluster_blocks;
  int clusters = 0;
  check(driver().cuOccupancyMaxActiveClusters(&clusters, static_cast<CUfunction>(launch.function),
                                              &config),
        "fit a kernel on the GPU");
  return clusters;
}

void Context::launch_with(const Launch& launch, Stream stream, void** arguments) const {
  if (launch.blocks == 0 || launch.block_rows == 0) {
    return;
  }
  LaunchAttributes attributes = {};
  CUlaunchConfig config = configure(launch, attributes, launch.cluster_blocks > 1);
  config.hStream = static_cast<CUstream>(stream);
  const bool overlaps = launch.overlaps && overlaps_launches_;
  const std::optional<CapturePoint> point = overlaps ? capture_point(config.hStream) : std::nullopt;
  // In a graph, a request that cannot be met costs half a microsecond.
  if (overlaps && (!point || lets_next_start(*point))) {
    CUlaunchAttribute& early_start = attributes[config.numAttrs++];
    early_start.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    early_start.value.programmaticStreamSerializationAllowed = 1;
  }
  check(driver().cuLaunchKernelEx(&config, static_cast<CUfunction>(launch.function), arguments,
                                  nullptr),
        "launch a kernel");
  if (point) {
    note_own_kernel(config.hStream);
  }
}

}  // namespace gemmd::cuda
