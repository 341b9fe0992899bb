#pragma once

#include <atomic>
#include <cstdint>

#include "gemmd/gemm.h"
#include "kernels/cpu/factor.h"

namespace gemmd::cpu {

// All of one call that follows the sums of products, for every family on the CPU.
class Finisher {
 public:
  explicit Finisher(const Gemm& gemm) : gemm_(gemm) {}

  // Turns the sums of part of a row into its outputs, and overwrites them. Threads may finish
  // different parts at once.
  void finish(int64_t batch, int64_t row, Range columns, float* sums);

  // Writes amax and the bias gradient, after every part is finished.
  void conclude(int max_threads);

 private:
  void finish_piece(int64_t batch, int64_t row, Range columns, float* values);

  const Gemm& gemm_;
  const VectorKernels& kernels_ = vector_kernels();
  std::atomic<int32_t> amax_bits_ = 0;
};

}  // namespace gemmd::cpu
