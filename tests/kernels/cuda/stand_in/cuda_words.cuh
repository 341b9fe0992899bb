#pragma once

// What NVRTC declares beyond the words that CUDA shares with HIP, for a CPU.

#include "emulated_hip.cuh"

#define __CUDACC_RTC__
#ifdef __sm_90a__
#define __CUDA_ARCH__ 900
#else
#define __CUDA_ARCH__ 800
#endif
#define __grid_constant__
#define __threadfence()
#define __ldcg(address) (*(address))
#define __ldcs(address) (*(address))
#define __ffs __builtin_ffs
#define __syncwarp() emulated::lane.shuffle(0, 0)

struct alignas(8) float2 {
  float x, y;
};

struct alignas(16) float4 {
  float x, y, z, w;
};

namespace gemmd::emulated {

template <class Value>
PtxOperand input(Value value) {
  PtxOperand operand = {};
  __builtin_memcpy(&operand.bits, &value, sizeof value);
  return operand;
}

template <class Value>
PtxOperand output(Value& value) {
  PtxOperand operand = input(value);
  operand.place = &value;
  return operand;
}

}  // namespace gemmd::emulated

inline unsigned __cvta_generic_to_shared(const void* pointer) {
  const gemmd::emulated::Lane& lane = gemmd::emulated::lane;
  return lane.shared_address + (static_cast<const char*>(pointer) - lane.shared);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned bytes = 0;
  for (int i = 0; i < 4; ++i) {
    bytes |= (selector >> 4 * i & 7) << 8 * i;
  }
  return gemmd::emulated::permute(high, low, bytes);
}

inline unsigned __vmaxu2(unsigned a, unsigned b) {
  return max(a & 0xFFFF, b & 0xFFFF) | max(a >> 16, b >> 16) << 16;
}

template <class Value>
Value __shfl_xor_sync(unsigned /*lanes*/, Value value, int distance) {
  return __shfl_xor(value, distance, 32);
}

template <class Value>
Value __shfl_sync(unsigned lanes, Value value, int source, int width = 32) {
  return __shfl_xor_sync(lanes, value, (gemmd::emulated::lane.thread ^ source) & (width - 1));
}

inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }

inline unsigned __reduce_or_sync(unsigned lanes, unsigned value) {
  for (int distance = 16; distance > 0; distance /= 2) {
    value |= __shfl_xor_sync(lanes, value, distance);
  }
  return value;
}

inline unsigned __reduce_max_sync(unsigned lanes, unsigned value) {
  for (int distance = 16; distance > 0; distance /= 2) {
    value = max(value, __shfl_xor_sync(lanes, value, distance));
  }
  return value;
}
