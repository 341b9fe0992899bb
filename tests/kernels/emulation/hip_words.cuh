#pragma once

// What hipRTC declares for every kernel, in terms of the compiler's builtins. The tests compile
// with no ROCm, so this comes ahead of the device source.

#ifdef __HIP__
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))
#endif
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define HIP_WORD __device__ __forceinline__

struct HipIndex {
  unsigned x;
  unsigned y;
};

#define threadIdx (HipIndex{__builtin_amdgcn_workitem_id_x()})
#define blockIdx (HipIndex{__builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_workgroup_id_y()})
#define blockDim (HipIndex{__builtin_amdgcn_workgroup_size_x()})
#define gridDim \
  (HipIndex{__builtin_amdgcn_grid_size_x() / blockDim.x, __builtin_amdgcn_grid_size_y()})

struct alignas(8) uint2 {
  unsigned x, y;
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

template <class A, class B>
HIP_WORD auto min(A a, B b) -> decltype(a + b) {
  return a < b ? a : b;
}

template <class A, class B>
HIP_WORD auto max(A a, B b) -> decltype(a + b) {
  return a < b ? b : a;
}

#define __uint_as_float(bits) __builtin_bit_cast(float, static_cast<unsigned>(bits))
#define __float_as_uint(value) __builtin_bit_cast(unsigned, static_cast<float>(value))
#define __longlong_as_double(bits) __builtin_bit_cast(double, static_cast<long long>(bits))
#define __double_as_longlong(value) __builtin_bit_cast(long long, value)
#define __float2uint_rn(value) static_cast<unsigned>(__builtin_rintf(value))
#define __fdividef(a, b) ((a) / (b))
#define __expf __builtin_expf
#define __logf __builtin_logf
#define __cosf __builtin_cosf
#define copysignf __builtin_copysignf
#define erfc __builtin_erfc
#define erfcf __builtin_erfcf
#define exp2f __builtin_exp2f
#define fabsf __builtin_fabsf
#define fmax __builtin_fmax
#define fminf __builtin_fminf
#define isfinite __builtin_isfinite
#define sqrtf __builtin_sqrtf
#define tanh __builtin_tanh

HIP_WORD unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (static_cast<unsigned long long>(high) << 32 | low) >> shift % 32;
}

#ifdef __HIP__

HIP_WORD void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

HIP_WORD unsigned __shfl_xor(unsigned value, int distance, int /*width*/) {
  return __builtin_amdgcn_ds_bpermute((threadIdx.x % 64 ^ distance) * 4, value);
}

HIP_WORD int atomicAdd(int* total, int value) {
  return __atomic_fetch_add(total, value, __ATOMIC_RELAXED);
}

HIP_WORD void atomicMax(unsigned* total, unsigned value) {
  __atomic_fetch_max(total, value, __ATOMIC_RELAXED);
}

#endif
