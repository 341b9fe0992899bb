#pragma once

#include <string>
#include <string_view>

#include "kernels/gpu/code_cache.h"

namespace gemmd {

// The files of kernels/gpu/device and kernels/hip/device.
std::span<const EmbeddedFile> hip_device_files();

namespace hip {

// Throws kUnavailable if the library is missing.
std::string hiprtc_version();

// For an architecture such as "gfx942". It needs no GPU, and may run on many threads at once.
gpu::Compiled compile(const gpu::KernelSource& source, std::string_view arch);

// The largest value that a key of a code object's metadata has for any of its kernels, such as
// ".group_segment_fixed_size" for LDS; -1 if it has no such key.
int64_t largest_in_metadata(std::string_view code, std::string_view key);

// The report is empty unless there is a flaw.
inline std::optional<std::string> flaw_in(std::string_view report) {
  return report.empty() ? std::nullopt : std::optional<std::string>(report);
}

inline constexpr gpu::Compiler kHiprtc = {hip_device_files, hiprtc_version, compile, flaw_in};

}  // namespace hip
}  // namespace gemmd
