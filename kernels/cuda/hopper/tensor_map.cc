#include "kernels/cuda/hopper/tensor_map.h"

#include <array>

namespace gemmd::cuda {
namespace {

CUtensorMapSwizzle swizzle_for(int row_bytes) {
  switch (row_bytes) {
    case 128:
      return CU_TENSOR_MAP_SWIZZLE_128B;
    case 64:
      return CU_TENSOR_MAP_SWIZZLE_64B;
    case 32:
      return CU_TENSOR_MAP_SWIZZLE_32B;
    default:
      return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

// Only an f32 is ever added to, so the other types travel as integers.
CUtensorMapDataType element_for(int bytes) {
  if (bytes == 4) {
    return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  }
  return bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT8;
}

}  // namespace

CUtensorMap tensor_map(const Operand& operand, const Extent& extent, int planes, int box_columns,
                       int box_rows, Swizzle swizzle) {
  const bool single = operand.batch_stride == 0;
  const auto size = [](int64_t value) { return static_cast<cuuint64_t>(value); };
  const std::array sizes = {size(extent.columns), size(extent.rows),
                            size(single ? 1 : extent.batch * planes)};
  const std::array strides = {
      size(operand.pitch * extent.element_bytes),
      size((single ? operand.pitch : operand.batch_stride) * extent.element_bytes)};
  const std::array box = {static_cast<cuuint32_t>(box_columns), static_cast<cuuint32_t>(box_rows),
                          1U};
  const std::array steps = {1U, 1U, 1U};
  CUtensorMap map;
  check(driver().cuTensorMapEncodeTiled(
            &map, element_for(extent.element_bytes), sizes.size(), operand.data, sizes.data(),
            strides.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
            swizzle_for(swizzle == Swizzle::kNone ? 0 : box_columns * extent.element_bytes),
            CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe an operand to TMA");
  return map;
}

}  // namespace gemmd::cuda
