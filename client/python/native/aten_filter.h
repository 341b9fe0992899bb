#pragma once

#include "client/python/native/bridge.h"

// A kernel in front of each of gemmd's Python kernels in PyTorch's dispatcher. It hands PyTorch's
// own kernel the calls that must not reach Python: those of named tensors, for which the way there
// raises, and those that Python is known to refuse, for which it takes microseconds. A call like
// one that Python has launched, it launches itself. See _native.pyi.
namespace gemmd::python {

Owned py_open_filters(Value args);
Owned py_add_filter(Value args);
Owned py_remember_refusal(Value args);
Owned py_remember_launch(Value args);
Owned py_forget_refusals(Value args);
Owned py_forget_launches(Value args);
Owned py_take_filter_count(Value args);

}  // namespace gemmd::python
