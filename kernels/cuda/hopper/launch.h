#pragma once

#include <array>

#include "kernels/cuda/hopper/hopper_arguments.h"
#include "kernels/cuda/runtime/context.h"

namespace gemmd::cuda {

// The parameters of a Hopper kernel, in order.
struct HopperArguments {
  device::GroupedArguments gemm;
  device::LaunchSettings settings;
  CUtensorMap map_a;
  CUtensorMap map_last_a;  // For device::LastBox.
  CUtensorMap map_b;
  CUtensorMap map_out;
  device::NextWeights next;
  device::LastBox last_box;
  std::array<CUtensorMap, device::kMostOtherMaps> other_weights;  // For device::OtherWeights.
  void* workspace;
};

// Memory lies idle while a model's small kernels run between its GEMMs. In a captured graph the
// order is fixed, so there a GEMM of few rows may start beside the last of those, and read its
// weights into L2. The previous Hopper kernel is told of them too, and asks for a part as it ends.
// Neither changes a result.
void launch_hopper(const Context& context, const Launch& launch, const Gemm& gemm,
                   HopperArguments arguments, CUstream stream);

}  // namespace gemmd::cuda
