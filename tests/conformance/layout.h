#pragma once

#include "gemmd/gemm.h"
#include "tests/conformance/case.h"

namespace gemmd::conformance {

// A case's checked call, but for its data and alpha: the address of each operand that is given is
// its offset in an allocation, plus kNotionalBase.
Gemm laid_out(const Case& c);

inline constexpr uintptr_t kNotionalBase = 1 << 20;

// The bytes before and after each operand. A whole stray row or tile starts within them.
constexpr int64_t guard_bytes(const Case& c) { return c.guarded ? 16384 : 0; }

}  // namespace gemmd::conformance
