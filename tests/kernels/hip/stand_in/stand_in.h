#pragma once

// A stand-in for ROCm's three libraries, with a small gfx942, gfx90a and gfx950 as hip:0 to hip:2.
// It compiles kernels for the CPU, and runs work as soon as it is queued.
//
// The file that GEMMD_HIP_FAULTS names is read at each call, and may have these lines:
//   FUNCTION STATUS    The function returns that status, and does nothing.
//   edit OLD=>NEW      hipRTC changes that text in the device source.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/hip/declarations.h"

namespace gemmd::hip::stand_in {

// What follows the word on the lines that start with it.
std::vector<std::string> faults(std::string_view word);

// Runs the work now, or adds it to the graph that the stream is capturing.
Status enqueue(void* stream, std::function<Status()> work);

}  // namespace gemmd::hip::stand_in

#define GEMMD_FAIL_ON_DEMAND()                                               \
  if (const auto demanded = stand_in::faults(__func__); !demanded.empty()) { \
    return static_cast<Status>(std::stoi(demanded.front()));                 \
  }
