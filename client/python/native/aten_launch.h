#pragma once

#include "client/python/native/bridge.h"

#include <cstdint>
#include <vector>

#include "client/python/native/libtorch.h"

// The launches that Python has worked out for ATen's calls, which the filters repeat without it.
// Any thread may call these, and only remember_launch() needs the GIL.
namespace gemmd::python {

// All that a call's fate depends on, which is all of it but its tensors' addresses.
struct CallSignature {
  std::vector<uint64_t> words;
  uint64_t hash = 0;
};

// `description` has the arguments of `_native.remember_launch`.
void remember_launch(const CallSignature& signature, Value description);
void forget_launches();

// Runs the call, and replaces its arguments at the top of the stack with its result. Returns false,
// having changed nothing, if the call needs Python.
bool repeat_launch(const CallSignature& signature, size_t argument_count, torch::Stack& stack);

}  // namespace gemmd::python
