#include "kernels/cuda/memory.h"

#include <cstring>
#include <functional>

#include "kernels/fail.h"

namespace gemmd::cuda {
namespace {

class GpuMemory : public Memory {
 public:
  GpuMemory(const Context& context, std::function<void()> release)
      : context_(context), release_(std::move(release)) {}
  GpuMemory(const GpuMemory&) = delete;
  GpuMemory& operator=(const GpuMemory&) = delete;

  ~GpuMemory() override {
    const Context::Scope scope(context_);
    release_();
  }

  std::byte* data() const override { return as_pointer(address); }
  uint64_t size_bytes() const override { return bytes; }

  CUdeviceptr address = 0;
  size_t bytes = 0;

 private:
  const Context& context_;
  std::function<void()> release_;
};

}  // namespace

std::unique_ptr<Memory> allocate_on(const Context& context, uint64_t size_bytes) {
  CUdeviceptr address = 0;
  check(driver().cuMemAlloc(&address, std::max<uint64_t>(size_bytes, 1)),
        fmt::format("allocate {} bytes on the GPU", size_bytes));
  auto memory = std::make_unique<GpuMemory>(context, [address] { driver().cuMemFree(address); });
  memory->address = address;
  memory->bytes = size_bytes;
  return memory;
}

std::unique_ptr<Memory> map_host_on(const Context& context, void* mapping, uint64_t size_bytes) {
  check(driver().cuMemHostRegister(mapping, size_bytes, CU_MEMHOSTREGISTER_DEVICEMAP),
        fmt::format("pin {} bytes of host memory", size_bytes));
  auto memory =
      std::make_unique<GpuMemory>(context, [mapping] { driver().cuMemHostUnregister(mapping); });
  check(driver().cuMemHostGetDevicePointer(&memory->address, mapping, 0), "map host memory");
  memory->bytes = size_bytes;
  return memory;
}

std::unique_ptr<Memory> open_shared_on(const Context& context, const std::string& handle) {
  CUipcMemHandle raw;
  if (handle.size() != sizeof raw) {
    reject("a CUDA IPC handle has {} bytes, but this one has {}", sizeof raw, handle.size());
  }
  std::memcpy(&raw, handle.data(), sizeof raw);
  CUdeviceptr address = 0;
  check(driver().cuIpcOpenMemHandle(&address, raw, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
        "open the CUDA IPC handle");
  auto memory =
      std::make_unique<GpuMemory>(context, [address] { driver().cuIpcCloseMemHandle(address); });
  check(driver().cuMemGetAddressRange(&memory->address, &memory->bytes, address),
        "measure the shared allocation");
  return memory;
}

}  // namespace gemmd::cuda
