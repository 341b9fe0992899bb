#pragma once

#include "client/python/native/bridge.h"

namespace gemmd::python {

// Reads arrays through DLPack's C exchange API, which makes no Python objects on the way.
// Takes (api, arrays...), and returns (signature, addresses...); see _native.pyi.
Owned py_signature(Value args);

}  // namespace gemmd::python
