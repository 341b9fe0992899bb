#pragma once

// Memory lies idle while a model's small kernels run between its GEMMs. In a captured graph the
// order is fixed, so each Hopper kernel is told which weights come next, and asks for a part of
// them as it ends. That changes no result.

#include <cuda.h>

#include "gemmd/gemm.h"

namespace gemmd::cuda {

// Call these around the launch of a Hopper kernel whose B is constant.
void announce_weights(const Gemm& gemm, CUstream stream);
void await_next_weights(CUstream stream);

}  // namespace gemmd::cuda
