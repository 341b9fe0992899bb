#pragma once

#include <stdexcept>
#include <string>

namespace gemmd {

enum class ErrorCode {
  kInvalidArgument,    // The request is wrong, and nothing was written.
  kUnsupported,        // The request is well formed, but this device or release cannot do it.
  kNotFound,           // No such buffer, device, file or cache row.
  kPermissionDenied,   // The caller may not use that buffer, socket or call.
  kResourceExhausted,  // Out of memory, or past a stated limit.
  kCancelled,          // The caller gave up.
  kUnavailable,        // The daemon, the cache or a library cannot be reached now.
  kDeviceFault,        // A kernel crashed or hung; the process can no longer use the device.
  kInternal,
};

// The one way that gemmd fails. The message names the thing, the value and the way out.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace gemmd
