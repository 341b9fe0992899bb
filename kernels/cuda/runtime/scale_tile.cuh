#pragma once

// The scales and zeros of one packed weight, in a stage. They travel with its codes, since a load
// from memory takes longer than a stage's products.

#include "quantized_arguments.h"
#include "tiles.cuh"

namespace gemmd::device {

constexpr bool kUnpacks = kGroupSize != 0;

// Each band of 16 lines has its groups side by side, as in packed_layout.h. The zeros follow all
// the scales. scale_tile_bytes() is the host's count.
struct ScaleTile {
  static constexpr int kGroup = kUnpacks ? kGroupSize : kTileK;
  static constexpr int kGroups = kGroup < kTileK ? kTileK / kGroup : 1;
  static constexpr int kScaleBytes = kLhsType == kE2M1 ? 1 : 2;
  static constexpr int kScales = kUnpacks ? kTileN * kGroups : 0;
  static constexpr int kZeros = kHasZeros ? kScales : 0;
  static constexpr int kLoadedBytes = kScales * kScaleBytes + kZeros;
  static constexpr int kZerosOffset = (kScales * kScaleBytes + 127) / 128 * 128;
  static constexpr int kBytes = kZerosOffset + (kZeros + 127) / 128 * 128;

  static DEVICE u32 group_at(u32 k) { return k / kGroup; }
};

}  // namespace gemmd::device
