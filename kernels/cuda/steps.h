#pragma once

#include "kernels/cuda/context.h"
#include "kernels/gpu/step.h"

namespace gemmd::cuda {

std::unique_ptr<LoadedStep> load_tiled(Context& context, const Step& step);
std::unique_ptr<LoadedStep> load_cublaslt(Context& context, const Step& step);

}  // namespace gemmd::cuda
