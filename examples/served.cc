// Has the daemon multiply two matrices in shared memory, on its best device, and checks the result.

#include <gemmd/client.h>

#include <iostream>

namespace {

constexpr int64_t kM = 64;
constexpr int64_t kN = 768;
constexpr int64_t kK = 256;

int multiply_and_check() {
  gemmd::Client client;
  const gemmd::SharedBuffer memory =
      client.allocate_shared((kM * kK + kN * kK + kM * kN) * sizeof(float));
  auto* const x = reinterpret_cast<float*>(memory.data());
  float* const w = x + kM * kK;
  float* const y = w + kN * kK;
  for (int64_t i = 0; i < kM * kK + kN * kK; ++i) {
    x[i] = static_cast<float>(i % 7 - 3);  // Small integers, so that every sum is exact.
  }

  // Y = X times the transpose of W.
  const gemmd::Problem problem = {.m = kM,
                                  .n = kN,
                                  .k = kK,
                                  .layout = gemmd::Layout::kTN,
                                  .a_dtype = gemmd::DType::kF32,
                                  .b_dtype = gemmd::DType::kF32,
                                  .out_dtype = gemmd::DType::kF32};
  const gemmd::Served served = client.run({.problem = problem, .a = {x}, .b = {w}, .out = {y}});

  int64_t wrong = 0;
  for (int64_t m = 0; m < kM; ++m) {
    for (int64_t n = 0; n < kN; ++n) {
      float sum = 0;
      for (int64_t k = 0; k < kK; ++k) {
        sum += x[m * kK + k] * w[n * kK + k];
      }
      wrong += y[m * kN + n] == sum ? 0 : 1;
    }
  }
  std::cout << to_string(problem) << " ran on " << client.device().model << " as '" << served.config
            << "' (" << name_of(served.match) << " match)\n"
            << kM * kN - wrong << " of " << kM * kN << " elements are right\n";
  return wrong == 0 ? 0 : 1;
}

}  // namespace

int main() {
  try {
    return multiply_and_check();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
