// cublasLtMatmul. Reading all of its descriptors takes some sixty calls, so the reasons that
// working programs meet are looked for first, and the others are remembered.

#include "client/interposer/route/lt_descriptors.h"
#include "client/interposer/route/lt_refusals.h"

namespace gemmd::interposer {
namespace {

// With these, a kernel of CUDA 12 waits for another kernel's counters, or signals to it.
constexpr auto kInCounters = static_cast<cublasLtMatmulDescAttributes_t>(29);
constexpr auto kOutCounters = static_cast<cublasLtMatmulDescAttributes_t>(30);

constexpr Reason kOtherAddend = "C is added, and is not D";

Reason read_layout(const Getters& getters, const LtMatrix& given, MatrixLayout& read) {
  const LtLayout layout(getters.layout, given.layout);
  const auto dtype = dtype_of(layout.get<cudaDataType>(CUBLASLT_MATRIX_LAYOUT_TYPE));
  if (!dtype) {
    return kOtherTypes;
  }
  const int32_t order = layout.get(CUBLASLT_MATRIX_LAYOUT_ORDER);
  if (order != CUBLASLT_ORDER_COL && order != CUBLASLT_ORDER_ROW) {
    return "a matrix is stored in tiles";
  }
  if (layout.get(CUBLASLT_MATRIX_LAYOUT_BATCH_MODE) != CUBLASLT_BATCH_MODE_STRIDED) {
    return "the batch is an array of pointers";
  }
  read.rows = layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_ROWS);
  read.columns = layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_COLS);
  read.batch = layout.get(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
  read.matrix = {
      *dtype, order == CUBLASLT_ORDER_ROW, layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_LD),
      read.batch > 1 ? layout.get<int64_t>(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) : 0,
      reinterpret_cast<uintptr_t>(given.data)};
  return nullptr;
}

Reason check_modes(const Getters& getters, const LtOperation& operation) {
  if (!is_known_scale_mode(operation.get(CUBLASLT_MATMUL_DESC_A_SCALE_MODE))) {
    return kOtherScales;
  }
  if (operation.get(CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET) != 0) {
    return kFewerUnits;
  }
  if (operation.get(CUBLASLT_MATMUL_DESC_TRANSC) != CUBLAS_OP_N ||
      operation.get(CUBLASLT_MATMUL_DESC_FILL_MODE) != CUBLAS_FILL_MODE_FULL) {
    return "the output is transposed or triangular";
  }
  const bool has_counters = getters.major_version == 12 && (operation.address(kInCounters) != 0 ||
                                                            operation.address(kOutCounters) != 0);
  return has_counters ? "the call synchronises with another kernel" : nullptr;
}

Reason check_addend(const MatrixLayout& c, const MatrixLayout& d, float beta) {
  if (c.rows != d.rows || c.columns != d.columns || c.matrix.transposed != d.matrix.transposed) {
    return kInvalid;
  }
  const bool is_in_place = c.matrix.dtype == d.matrix.dtype &&
                           c.matrix.leading_dimension == d.matrix.leading_dimension &&
                           c.matrix.batch_stride == d.matrix.batch_stride;
  return beta == 0 || is_in_place ? nullptr : kOtherAddend;
}

Reason read_product(const Getters& getters, const LtMatmulCall& call, const LtOperation& operation,
                    cublasComputeType_t compute_type, Scalars scalars, uint32_t epilogue,
                    std::optional<Job>& job) {
  MatrixLayout a, b, c, d;
  for (const auto& [given, read] :
       {std::pair{&call.a, &a}, {&call.b, &b}, {&call.c, &c}, {&call.d, &d}}) {
    if (const Reason reason = read_layout(getters, *given, *read)) {
      return reason;
    }
  }
  const auto transpose_a = operation.get<uint32_t>(CUBLASLT_MATMUL_DESC_TRANSA);
  const auto transpose_b = operation.get<uint32_t>(CUBLASLT_MATMUL_DESC_TRANSB);
  std::optional<BlasCall> blas = call_of(a, transpose_a != 0, b, transpose_b != 0, d);
  if (!blas || std::max(transpose_a, transpose_b) > CUBLAS_OP_C || a.batch != d.batch ||
      b.batch != d.batch || c.batch != d.batch) {
    return kInvalid;
  }
  Reason reason = check_product(compute_type, false, *blas);
  reason = reason ? reason : check_addend(c, d, scalars.beta);
  reason = reason ? reason : read_scales(operation, c.matrix.dtype, *blas);
  if (reason != nullptr) {
    return reason;
  }
  if (d.matrix.transposed) {
    if (epilogue != CUBLASLT_EPILOGUE_DEFAULT) {
      return kOtherEpilogue;
    }
    transpose_product(*blas);
  }
  job = job_of(*blas, scalars, call.stream, call.workspace);
  return read_epilogue(operation, epilogue, c.matrix.dtype, job->gemm);
}

}  // namespace

Reason read_call(const Getters& getters, const LtMatmulCall& call, std::optional<Job>& job) {
  if (!call.handle || !call.operation || !call.a.layout || !call.b.layout || !call.c.layout ||
      !call.d.layout || (call.workspace.size_bytes > 0 && !call.workspace.data)) {
    return kInvalid;
  }
  const LtOperation operation(getters.operation, call.operation);
  const auto epilogue = operation.get<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE);
  if (!is_known_epilogue(epilogue)) {
    return kOtherEpilogue;
  }
  if (operation.get(CUBLASLT_MATMUL_DESC_POINTER_MODE) != CUBLASLT_POINTER_MODE_HOST) {
    return kScalarsOnDevice;
  }
  const auto compute_type = operation.get<cublasComputeType_t>(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
  if (operation.get(CUBLASLT_MATMUL_DESC_SCALE_TYPE) !=
      (compute_type == CUBLAS_COMPUTE_16F ? CUDA_R_16F : CUDA_R_32F)) {
    return kOtherTypes;
  }
  Scalars scalars = {};
  if (const Reason reason = read_scalars(compute_type, call.alpha, call.beta, scalars)) {
    return reason;
  }
  if (scalars.beta != 0 && call.c.data != call.d.data) {
    return kOtherAddend;
  }
  const LtRefusal refusal(getters, call, scalars);
  if (const Reason reason = refusal.earlier()) {
    return reason;
  }
  Reason reason = check_modes(getters, operation);
  reason = reason ? reason
                  : read_product(getters, call, operation, compute_type, scalars, epilogue, job);
  if (reason != nullptr) {
    refusal.remember(reason);
  }
  return reason;
}

}  // namespace gemmd::interposer
