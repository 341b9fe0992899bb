// cuBLASLt for f16, bf16, f32 and f64, with a bias at most. It sums in double.

#include <cublasLt.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <string>

#include "kernels/core/formats.h"
#include "tests/interposer/stand_in/stand_in.h"

namespace {

using Attributes = std::map<int, std::string>;

// Products with this K or more need a workspace.
constexpr int64_t kLongK = 256;
constexpr size_t kWorkspaceBytes = 4096;

int own_handle;

// Each descriptor's first word points to its attributes. What is never set is 0. Its second counts
// the changes, since the bytes of NVIDIA's descriptors change with their attributes.
Attributes& attributes_of(const void* descriptor) {
  return **static_cast<Attributes* const*>(descriptor);
}

cublasStatus_t set(void* descriptor, int attribute, const void* value, size_t size) {
  attributes_of(descriptor)[attribute].assign(static_cast<const char*>(value), size);
  ++static_cast<uint64_t*>(descriptor)[1];
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t get(const void* descriptor, int attribute, void* value, size_t size) {
  std::memset(value, 0, size);
  const Attributes& attributes = attributes_of(descriptor);
  if (const auto found = attributes.find(attribute); found != attributes.end()) {
    found->second.copy(static_cast<char*>(value), size);
  }
  return CUBLAS_STATUS_SUCCESS;
}

int64_t number(const void* descriptor, int attribute) {
  int64_t value = 0;
  get(descriptor, attribute, &value, sizeof value);
  return value;
}

cublasStatus_t start(void* descriptor, const std::map<int, int64_t>& values) {
  *static_cast<Attributes**>(descriptor) = new Attributes;
  static_cast<uint64_t*>(descriptor)[1] = 0;
  for (const auto& [attribute, value] : values) {
    set(descriptor, attribute, &value, sizeof value);
  }
  return CUBLAS_STATUS_SUCCESS;
}

const std::map<int64_t, gemmd::DType> kTypes = {{CUDA_R_32F, gemmd::DType::kF32},
                                                {CUDA_R_16F, gemmd::DType::kF16},
                                                {CUDA_R_16BF, gemmd::DType::kBF16}};

double load(int64_t type, const void* data, int64_t index) {
  return type == CUDA_R_64F ? static_cast<const double*>(data)[index]
                            : gemmd::load_element(kTypes.at(type), data, index);
}

struct Matrix {
  Matrix(const void* address, cublasLtMatrixLayout_t layout, bool is_transposed = false)
      : data(const_cast<void*>(address)),
        type(number(layout, CUBLASLT_MATRIX_LAYOUT_TYPE)),
        rows(number(layout, CUBLASLT_MATRIX_LAYOUT_ROWS)),
        columns(number(layout, CUBLASLT_MATRIX_LAYOUT_COLS)),
        column_step(number(layout, CUBLASLT_MATRIX_LAYOUT_LD)),
        batch_step(number(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)) {
    const bool in_rows = number(layout, CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_ROW;
    is_valid = std::min(rows, columns) >= 0 && column_step >= (in_rows ? columns : rows);
    if (in_rows != is_transposed) {
      std::swap(row_step, column_step);
    }
    if (is_transposed) {
      std::swap(rows, columns);
    }
  }

  int64_t index(int64_t batch, int64_t row, int64_t column) const {
    return batch * batch_step + row * row_step + column * column_step;
  }
  double at(int64_t batch, int64_t row, int64_t column) const {
    return load(type, data, index(batch, row, column));
  }
  void store(int64_t batch, int64_t row, int64_t column, double value) const {
    if (type == CUDA_R_64F) {
      static_cast<double*>(data)[index(batch, row, column)] = value;
    } else {
      gemmd::store_element(kTypes.at(type), data, index(batch, row, column), value);
    }
  }

  void* data;
  int64_t type, rows, columns, column_step, batch_step;
  int64_t row_step = 1;
  bool is_valid;
};

struct Product {
  Matrix a, b, c, d;
  int64_t batch;
  const void* bias;

  void run(double alpha, double beta) const {
    for (int64_t each = 0; each < batch * d.rows * d.columns; ++each) {
      const int64_t row = each % d.rows, column = each / d.rows % d.columns;
      const int64_t matrix = each / d.rows / d.columns;
      double value = beta != 0 ? beta * c.at(matrix, row, column) : 0;
      for (int64_t k = 0; k < a.columns && alpha != 0; ++k) {
        value += alpha * a.at(matrix, row, k) * b.at(matrix, k, column);
      }
      d.store(matrix, row, column, value + (bias != nullptr ? load(d.type, bias, row) : 0));
    }
  }
};

bool transposes(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t which) {
  return number(operation, which) != CUBLAS_OP_N;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
size_t cublasLtGetVersion() { return 130000; }
const char* cublasLtGetStatusString(cublasStatus_t) { return "the stand-in refuses"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = reinterpret_cast<cublasLtHandle_t>(&own_handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t operation, size_t,
                                               cublasComputeType_t compute, cudaDataType_t scale) {
  return start(operation, {{CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, compute},
                           {CUBLASLT_MATMUL_DESC_SCALE_TYPE, scale},
                           {CUBLASLT_MATMUL_DESC_FILL_MODE, CUBLAS_FILL_MODE_FULL},
                           {CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT},
                           {CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, -1},
                           {CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_DATA_TYPE, -1}});
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t,
                                                 cudaDataType type, uint64_t rows, uint64_t columns,
                                                 int64_t leading_dimension) {
  return start(layout, {{CUBLASLT_MATRIX_LAYOUT_TYPE, type},
                        {CUBLASLT_MATRIX_LAYOUT_ROWS, rows},
                        {CUBLASLT_MATRIX_LAYOUT_COLS, columns},
                        {CUBLASLT_MATRIX_LAYOUT_LD, leading_dimension},
                        {CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1}});
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t made, size_t) {
  return start(made,
               {{CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_MASK}});
}

#define GEMMD_ACCESSORS(name, Attribute)                                                           \
  cublasStatus_t name##SetAttribute(name##_t of, Attribute which, const void* from, size_t size) { \
    return set(of, which, from, size);                                                             \
  }                                                                                                \
  cublasStatus_t name##GetAttribute(name##_t of, Attribute which, void* to, size_t size,           \
                                    size_t*) {                                                     \
    return get(of, which, to, size);                                                               \
  }
GEMMD_ACCESSORS(cublasLtMatmulDesc, cublasLtMatmulDescAttributes_t)
GEMMD_ACCESSORS(cublasLtMatrixLayout, cublasLtMatrixLayoutAttribute_t)
GEMMD_ACCESSORS(cublasLtMatmulPreference, cublasLtMatmulPreferenceAttributes_t)

// gemmd's family binds these, and calls them only for an algorithm that it has tuned.
#define GEMMD_REFUSE(name)                   \
  cublasStatus_t refuse_##name() asm(#name); \
  cublasStatus_t refuse_##name() { return CUBLAS_STATUS_NOT_SUPPORTED; }
GEMMD_REFUSE(cublasLtMatmulAlgoInit)
GEMMD_REFUSE(cublasLtMatmulAlgoCheck)
GEMMD_REFUSE(cublasLtMatmulAlgoConfigGetAttribute)
GEMMD_REFUSE(cublasLtMatmulAlgoConfigSetAttribute)

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* found) {
  const Matrix first(nullptr, a, transposes(operation, CUBLASLT_MATMUL_DESC_TRANSA));
  *results = {};
  results->algo.data[0] = results->workspaceSize = first.columns >= kLongK ? kWorkspaceBytes : 0;
  *found = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t size_bytes, cudaStream_t stream) {
  if (handle != reinterpret_cast<cublasLtHandle_t>(&own_handle)) {
    return CUBLAS_STATUS_NOT_INITIALIZED;
  }
  ++stand_in_record.matmuls;
  stand_in_record.last_workspace = workspace;
  const int64_t epilogue = number(operation, CUBLASLT_MATMUL_DESC_EPILOGUE);
  const Product product = {
      {a, a_layout, transposes(operation, CUBLASLT_MATMUL_DESC_TRANSA)},
      {b, b_layout, transposes(operation, CUBLASLT_MATMUL_DESC_TRANSB)},
      {c, c_layout},
      {d, d_layout},
      number(d_layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
      reinterpret_cast<void*>(number(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER))};
  const size_t needed_bytes = algorithm != nullptr ? algorithm->data[0] : 0;
  if (!product.a.is_valid || !product.b.is_valid || !product.d.is_valid ||
      size_bytes < needed_bytes) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  if ((product.a.type != CUDA_R_64F && !kTypes.contains(product.a.type)) ||
      product.a.type != product.b.type ||
      (epilogue != CUBLASLT_EPILOGUE_DEFAULT && epilogue != CUBLASLT_EPILOGUE_BIAS)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  const int64_t type = number(operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE);
  stand_in_enqueue(stream, [=] { std::memset(workspace, 0xFF, needed_bytes); });
  if (number(operation, CUBLASLT_MATMUL_DESC_POINTER_MODE) == CUBLASLT_POINTER_MODE_DEVICE) {
    stand_in_enqueue(stream, [=] { product.run(load(type, alpha, 0), load(type, beta, 0)); });
  } else {
    stand_in_enqueue(
        stream, std::bind_front(&Product::run, product, load(type, alpha, 0), load(type, beta, 0)));
  }
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
