#pragma once

// The part of hipBLASLt that gemmd calls, as ROCm 6 and 7 both have it; docs/amd.md says what it
// was checked against. Handles are void*, enums are int, and every function returns 0 for success.

#include <cstddef>
#include <cstdint>

namespace gemmd::hip {

enum LtType : int32_t {
  kLtF32 = 0,
  kLtF16 = 2,
  kLtBF16 = 14,
  kLtE4M3 = 28,
  kLtE5M2 = 29,
  kLtE4M3Fnuz = 1000,
  kLtE5M2Fnuz = 1001,
};

enum LtOperationField : int {
  kLtTransA = 0,
  kLtTransB = 1,
  kLtEpilogue = 2,
  kLtBiasPointer = 3,
  kLtBiasType = 4,
  kLtScaleAPointer = 5,
  kLtScaleBPointer = 6,
};

enum LtLayoutField : int { kLtBatchCount = 0, kLtBatchStride = 1 };

inline constexpr int32_t kLtAsStored = 111;
inline constexpr int32_t kLtTransposed = 112;
inline constexpr int kLtComputeF32 = 2;
inline constexpr uint32_t kLtEpilogueBias = 4;
inline constexpr int kLtMaxWorkspaceBytes = 1;
inline constexpr int kLtAllocFailed = 2;

struct LtAlgorithm {
  uint8_t data[16];
  size_t max_workspace_bytes;
};

struct LtHeuristic {
  LtAlgorithm algorithm;
  size_t workspace_bytes;
  int status;
  float waves;
  int reserved[4];
};
static_assert(sizeof(LtHeuristic) == 56);

extern "C" {

int hipblasLtCreate(void** handle);
int hipblasLtMatrixLayoutCreate(void** layout, LtType type, uint64_t rows, uint64_t columns,
                                int64_t pitch);
int hipblasLtMatrixLayoutDestroy(void* layout);
int hipblasLtMatrixLayoutSetAttribute(void* layout, LtLayoutField field, const void* value,
                                      size_t bytes);
int hipblasLtMatmulDescCreate(void** operation, int compute_type, LtType scale_type);
int hipblasLtMatmulDescDestroy(void* operation);
int hipblasLtMatmulDescSetAttribute(void* operation, LtOperationField field, const void* value,
                                    size_t bytes);
int hipblasLtMatmulPreferenceCreate(void** preference);
int hipblasLtMatmulPreferenceDestroy(void* preference);
int hipblasLtMatmulPreferenceSetAttribute(void* preference, int field, const void* value,
                                          size_t bytes);
int hipblasLtMatmulAlgoGetHeuristic(void* handle, void* operation, void* a_layout, void* b_layout,
                                    void* c_layout, void* d_layout, void* preference, int wanted,
                                    LtHeuristic* results, int* found);
int hipblasLtMatmul(void* handle, void* operation, const void* alpha, const void* a, void* a_layout,
                    const void* b, void* b_layout, const void* beta, const void* c, void* c_layout,
                    void* d, void* d_layout, const LtAlgorithm* algorithm, void* workspace,
                    size_t workspace_bytes, void* stream);
}

}  // namespace gemmd::hip
