#pragma once

#include <initializer_list>
#include <string>

// A member of a table of functions, found in the table's `library`.
#define GEMMD_HIP_FUNCTION(name) \
  decltype(&hip::name) name = reinterpret_cast<decltype(&hip::name)>(library.find(#name))  // NOLINT

namespace gemmd::hip {

// One of ROCm's shared libraries, which stays loaded until the process ends. Failures throw
// kUnavailable.
class Library {
 public:
  // Takes its names, the newest first. Looks among what the process has loaded, which PyTorch may
  // have brought; then under ROCM_PATH if that is set, and else on the system's path and under
  // /opt/rocm.
  Library(std::initializer_list<const char*> files);

  void* find(const char* name) const;

  // From its file, since hipRTC gives one version for every release and hipBLASLt needs a context.
  std::string version() const;

 private:
  void* handle_ = nullptr;
  std::string file_;
};

}  // namespace gemmd::hip
