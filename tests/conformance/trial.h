#pragma once

#include <functional>
#include <optional>
#include <string>

#include "kernels/core/backend.h"
#include "tests/conformance/sample.h"

namespace gemmd::conformance {

// One config on one case.
struct Trial {
  Case call;
  Config config;
  bool must_accept = false;  // Whether a refusal at the case's own token count is a failure.
  bool may_spill = false;    // If so, but for want of registers, which only compiling tells.
};

// Changes a call on its way to the kernel, to stand in for a faulty one.
using Tampering = std::function<void(Gemm&)>;

// Launches twice, on workspaces with different content, and says what is wrong: an output over its
// limit, a write to any other byte, or other bits the second time.
std::optional<std::string> launch_and_check(Backend& backend, const Executable& executable,
                                            const Sample& sample, DeviceSample& on_device,
                                            const Tampering& tamper = {});

}  // namespace gemmd::conformance
