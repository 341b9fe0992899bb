// What the preloaded library adds to a call that it passes on, which may be 0.3 us.
//
//   LD_PRELOAD=build/libgemmd_preload.so build/preload_bench [LIBCUBLASLT]
//
// It runs on the stand-in driver and cuBLAS, whose GEMMs return at once here. The descriptors are
// those of NVIDIA's cuBLASLt if that is named, since reading them is most of the cost. Each call is
// timed through the wrapper and, side by side, through the library's own address.

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>

namespace {

constexpr double kTargetUs = 0.3;

template <class Call>
double time_us(const Call& call) {
  constexpr int kCalls = 2000;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kCalls; ++i) {
    call();
  }
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  return time.count() / kCalls;
}

template <class Function, class Call>
bool compare(const char* what, Function* wrapped, void* original, const Call& call) {
  double wrapped_us = 1e9;
  double original_us = 1e9;
  for (int round = 0; round < 50; ++round) {
    wrapped_us = std::min(wrapped_us, time_us([&] { call(wrapped); }));
    original_us =
        std::min(original_us, time_us([&] { call(reinterpret_cast<Function*>(original)); }));
  }
  std::printf("%-44s %8.3f %8.3f %8.3f\n", what, original_us, wrapped_us, wrapped_us - original_us);
  return wrapped_us - original_us <= kTargetUs;
}

// Its matrices are too narrow for their rows, which the stand-in sees before it computes.
bool compare_handle_calls() {
  cublasHandle_t handle = nullptr;
  cublasCreate(&handle);
  void* library = dlopen("libcublas.so.13", RTLD_NOW);
  float x[4] = {1};
  const auto call = [&]<class T>(T* data, auto* gemm) {
    gemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, data, data, 1, data, 1, data, data, 1);
  };
  const bool f64 =
      compare("cublasDgemm", &cublasDgemm, dlvsym(library, "cublasDgemm_v2", "libcublas.so.13"),
              [&](auto* gemm) { call(reinterpret_cast<double*>(x), gemm); });
  return compare("cublasSgemm, refused after all is read", &cublasSgemm,
                 dlvsym(library, "cublasSgemm_v2", "libcublas.so.13"),
                 [&](auto* gemm) { call(x, gemm); }) &&
         f64;
}

#define GEMMD_FROM_LT(name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))

// With no GPU, NVIDIA's library has no handle to give, and refuses one of zeros at once.
bool compare_lt_calls(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  cublasLtMatmulDescOpaque_t operation;
  cublasLtMatrixLayoutOpaque_t layout;
  GEMMD_FROM_LT(cublasLtMatmulDescInit_internal)
  (&operation, sizeof operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  GEMMD_FROM_LT(cublasLtMatrixLayoutInit_internal)(&layout, sizeof layout, CUDA_R_32F, 2, 2, 2);
  auto* const handle = static_cast<cublasLtHandle_t>(std::calloc(1, 1 << 20));
  float x[8] = {1};
  const auto set = GEMMD_FROM_LT(cublasLtMatmulDescSetAttribute);
  const auto call = [&](auto* matmul, float* c) {
    matmul(handle, &operation, x, x, &layout, x, &layout, x, c, &layout, x + 4, &layout, nullptr,
           nullptr, 0, nullptr);
  };
  const auto compare_with = [&](const char* what, int32_t epilogue, int32_t scale_mode, float* c) {
    set(&operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);
    set(&operation, CUBLASLT_MATMUL_DESC_A_SCALE_MODE, &scale_mode, sizeof scale_mode);
    return compare(what, GEMMD_FROM_LT(cublasLtMatmul),
                   dlvsym(library, "cublasLtMatmul", "libcublasLt.so.13"),
                   [&](auto* matmul) { call(matmul, c); });
  };
  const std::array met = {
      compare_with("cublasLtMatmul, another epilogue", CUBLASLT_EPILOGUE_DGELU, 0, x + 4),
      compare_with("cublasLtMatmul, C other than D", CUBLASLT_EPILOGUE_DEFAULT, 0, x),
      compare_with("cublasLtMatmul, block scales", CUBLASLT_EPILOGUE_DEFAULT,
                   CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F, x + 4),
      compare_with("cublasLtMatmul, refused after all is read", CUBLASLT_EPILOGUE_BIAS, 0, x + 4)};
  // No target is held for this: the cost is once for each kind of call.
  int64_t new_stride = 0;
  compare("the same, but each unlike any before it", GEMMD_FROM_LT(cublasLtMatmul),
          dlvsym(library, "cublasLtMatmul", "libcublasLt.so.13"), [&](auto* matmul) {
            ++new_stride;
            set(&operation, CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, &new_stride, sizeof new_stride);
            call(matmul, x + 4);
          });
  std::free(handle);
  return std::ranges::count(met, false) == 0;
}

}  // namespace

int main(int count, char** arguments) {
  setenv("STAND_IN_GPU", "1", 1);
  CUcontext context = nullptr;
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  std::printf("%-44s %8s %8s %8s\n", "us for each call", "alone", "wrapped", "added");
  const bool handle_calls = compare_handle_calls();
  return compare_lt_calls(count > 1 ? arguments[1] : "libcublasLt.so.13") && handle_calls ? 0 : 1;
}
