#pragma once

// What the device code that all GPUs share needs and HIP lacks, or has in another form.

#include "scalars.cuh"

#ifndef __grid_constant__
#define __grid_constant__
#endif

namespace gemmd::device {

// Outputs are converted in software: the chips differ in their FP8 encoding and in how they
// saturate.
constexpr bool kConvertsOcpFp8 = false;

DEVICE float decode_f16(u32 code) { return __builtin_bit_cast(_Float16, static_cast<u16>(code)); }

// An e5m2 code is the top byte of an f16.
DEVICE u32 fp8_pair_to_f16(int /*type*/, u16 codes) {
  return (codes & 0xFFU) << 8 | (codes & 0xFF00U) << 16;
}

DEVICE u32 encode_16_bits(int type, float value) {
  if (type == kF16) {
    return __builtin_bit_cast(u16, static_cast<_Float16>(value));
  }
  const u32 bits = __float_as_uint(value);
  return value != value ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// Two values as f16 or bf16, the first in the low bits.
DEVICE u32 convert_pair(int type, float first, float second) {
  return encode_16_bits(type, first) | encode_16_bits(type, second) << 16;
}

// One instruction for a constant selector; HIP's own goes through arrays of bytes.
DEVICE u32 __byte_perm(u32 low, u32 high, u32 selector) {
  const u32 bytes =
      (selector & 7) | (selector & 0x70) << 4 | (selector & 0x700) << 8 | (selector & 0x7000) << 12;
  return __builtin_amdgcn_perm(high, low, bytes);
}

// NVIDIA's has a hint for the caches.
DEVICE uint4 load_once(const uint4* unit) { return *unit; }

// The shared code works in warps of 32 lanes, so each half of a wave acts as one.
template <class Value>
DEVICE Value __shfl_xor_sync(u32 /*lanes*/, Value value, int distance) {
  return __shfl_xor(value, distance, 32);
}

DEVICE u32 __reduce_max_sync(u32 lanes, u32 value) {
  for (int distance = 16; distance > 0; distance /= 2) {
    value = max(value, device::__shfl_xor_sync(lanes, value, distance));
  }
  return value;
}

}  // namespace gemmd::device
