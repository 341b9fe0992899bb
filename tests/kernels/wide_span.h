#pragma once

#include "gemmd/gemm.h"

namespace gemmd {

using Wide = __int128;

// span_bytes() in arithmetic that no size or distance can overflow.
inline Wide wide_span_bytes(const Gemm& gemm, Role role) {
  const Extent extent = extent_of(gemm.problem, role);
  const Operand& operand = gemm[role];
  if (operand.data == nullptr || extent.empty()) {
    return 0;
  }
  const Wide last = Wide{operand.batch_stride} * (extent.batch - 1) +
                    Wide{operand.pitch} * (extent.rows - 1) +
                    Wide{operand.stride} * (extent.columns - 1);
  return (last + 1) * extent.element_bytes;
}

}  // namespace gemmd
