#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace gemmd {

// Memory that Client::run() may use. Copies share it, and the last one to go releases it. It may
// outlive its Client, and is registered again by itself after the daemon restarts.
class SharedBuffer {
 public:
  class Impl;
  explicit SharedBuffer(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  std::byte* data() const;
  uint64_t size_bytes() const;

 private:
  std::shared_ptr<Impl> impl_;
};

}  // namespace gemmd
