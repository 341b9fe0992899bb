#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/hip/context.h"
#include "kernels/hip/hipblaslt_declarations.h"

namespace gemmd::hip {

// Throws kUnavailable if the library is missing. It does not use the device.
std::string hipblaslt_version();

// One call in hipBLASLt's terms. It is column-major, so it computes D's transpose, with our B as
// its A. The device must be current.
class LtCall {
 public:
  // The operands' memory is not used before run().
  LtCall(const Context& context, const Gemm& gemm);

  // The library's choices, best first; none if it refuses the call.
  std::vector<LtHeuristic> heuristics(int count, uint64_t workspace_bytes) const;

  void run(const LtAlgorithm& algorithm, Workspace workspace, Stream stream) const;

 private:
  using Descriptor = std::unique_ptr<void, int (*)(void*)>;

  Descriptor describe_operation() const;
  Descriptor describe_matrix(Role role, DType dtype) const;

  const Context& context_;
  void* handle_;
  const Gemm& gemm_;
  Descriptor operation_ = describe_operation();
  Descriptor a_ = describe_matrix(Role::kA, gemm_.problem.a_dtype);
  Descriptor b_ = describe_matrix(Role::kB, gemm_.problem.b_dtype);
  Descriptor out_ = describe_matrix(Role::kOut, gemm_.problem.out_dtype);
};

}  // namespace gemmd::hip
