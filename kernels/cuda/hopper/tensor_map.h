#pragma once

#include "gemmd/gemm.h"
#include "kernels/cuda/runtime/driver.h"

namespace gemmd::cuda {

enum class Swizzle : uint8_t { kByRow, kNone };

// Describes an aligned operand to TMA, which moves boxes of it and may swizzle their rows.
// Each of its `planes` counts as one matrix of the batch.
CUtensorMap tensor_map(const Operand& operand, const Extent& extent, int planes, int box_columns,
                       int box_rows, Swizzle swizzle = Swizzle::kByRow);

}  // namespace gemmd::cuda
