#pragma once

#include <memory>

#include "kernels/gpu/family.h"
#include "kernels/gpu/step.h"
#include "kernels/hip/context.h"

// The kernel families of AMD's GPUs, and the steps that launch them.
namespace gemmd::hip {

// It accepts every problem, and needs no GPU.
std::unique_ptr<gpu::Family> mfma_family(const DeviceInfo& device);
std::unique_ptr<gpu::LoadedStep> load_mfma(Context& context, const Step& step);

// Null if the library is missing.
std::unique_ptr<gpu::Family> hipblaslt_family(const DeviceInfo& device);
std::unique_ptr<gpu::LoadedStep> load_hipblaslt(Context& context, const Step& step);

std::unique_ptr<Launcher> open_gpu_launcher(int ordinal);

}  // namespace gemmd::hip
