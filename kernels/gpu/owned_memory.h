#pragma once

#include <functional>

#include "kernels/gpu/runtime.h"

namespace gemmd::gpu {

// Memory that `release` gives back, with its device current. It can own that duty before it knows
// where the memory lies, so that a failure to find out leaks nothing.
class OwnedMemory : public Memory {
 public:
  OwnedMemory(const Runtime& runtime, std::function<void()> release)
      : runtime_(runtime), release_(std::move(release)) {}
  OwnedMemory(const OwnedMemory&) = delete;
  OwnedMemory& operator=(const OwnedMemory&) = delete;

  ~OwnedMemory() override {
    const Runtime::Scope scope(runtime_);
    release_();
  }

  void place(void* data, uint64_t size_bytes) {
    data_ = static_cast<std::byte*>(data);
    size_bytes_ = size_bytes;
  }

  std::byte* data() const override { return data_; }
  uint64_t size_bytes() const override { return size_bytes_; }

 private:
  const Runtime& runtime_;
  std::function<void()> release_;
  std::byte* data_ = nullptr;
  uint64_t size_bytes_ = 0;
};

}  // namespace gemmd::gpu
