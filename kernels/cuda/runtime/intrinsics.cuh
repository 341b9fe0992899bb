#pragma once

// The conversions and loads that NVIDIA's hardware has, for the code that all GPUs share.

#include "scalars.cuh"

namespace gemmd::device {

constexpr bool kConvertsOcpFp8 = __CUDA_ARCH__ >= 890;

DEVICE float decode_f16(u32 code) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<u16>(code)));
  return value;
}

// Two OCP FP8 codes as two f16, which hold them exactly.
DEVICE u32 fp8_pair_to_f16(int type, u16 codes) {
  u32 pair = __byte_perm(codes, 0, 0x1404);
#if __CUDA_ARCH__ >= 890
  if (type == kE4M3) {
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(codes));
  }
#endif
  return pair;
}

// Two values as f16, bf16 or OCP FP8, the first in the low bits.
DEVICE u32 convert_pair(int type, float first, float second) {
#if __CUDA_ARCH__ >= 890
  u16 codes;
  if (type == kE4M3) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(codes) : "f"(first), "f"(second));
    return codes;
  }
  if (type == kE5M2) {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %2, %1;" : "=h"(codes) : "f"(first), "f"(second));
    return codes;
  }
#endif
  u32 pair;
  if (type == kF16) {
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  }
  return pair;
}

// For what nothing will read again: its line is the first to leave the caches.
DEVICE uint4 load_once(const uint4* unit) { return __ldcs(unit); }

}  // namespace gemmd::device
