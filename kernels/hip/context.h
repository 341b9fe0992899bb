#pragma once

#include <map>
#include <mutex>
#include <string>

#include "kernels/gpu/runtime.h"
#include "kernels/hip/api.h"

namespace gemmd::hip {

// HIP counts a grid's threads in 32 bits.
inline constexpr int64_t kMaxGridThreads = 0xFFFFFFFF;

// A device and the code loaded on it. Both last until the process ends, since a captured graph may
// outlive the plan that it came from.
class Context final : public gpu::Runtime {
 public:
  static Context& of(int ordinal);

  int ordinal() const { return ordinal_; }

  gpu::Function function(const std::string& code, const char* name,
                         bool uses_shared_memory) override;

  Stream create_stream() const override;
  void destroy_stream(Stream stream) const override;
  void synchronize(Stream stream) const override;
  std::unique_ptr<Replay> capture(Stream stream, const std::function<void()>& queue) const override;

  std::unique_ptr<Memory> allocate(uint64_t size_bytes) const override;
  std::unique_ptr<Memory> map_host(void* mapping, uint64_t size_bytes) const override;
  std::unique_ptr<Memory> open_shared(const std::string& handle) const override;
  uint64_t free_bytes() const override;
  void copy(void* to, const void* from, uint64_t size_bytes, Stream stream) const override;
  void fill(void* to, uint8_t byte, uint64_t size_bytes, Stream stream) const override;

 private:
  explicit Context(int ordinal) : ordinal_(ordinal) {}
  int enter() const override;
  void leave(int earlier_ordinal) const override;
  int exchange_capture_mode(int mode) const override;
  void launch_with(const gpu::Launch& launch, Stream stream, void** arguments) const override;

  int ordinal_;
  std::mutex mutex_;
  std::map<std::string, void*> modules_;  // By their code.
};

// Owns one of the runtime's handles.
using Owned = std::unique_ptr<void, Status (*)(void*)>;

}  // namespace gemmd::hip
