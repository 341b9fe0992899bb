#pragma once

#include "kernels/cuda/runtime/context.h"
#include "kernels/gpu/step.h"

namespace gemmd::cuda {

// The kinds of step of our own kernels. A kernel whose parameters change gets a new kind, so
// that a client of another release passes over its plans and still runs the others.
inline constexpr const char* kPortableStep = "tiled";
inline constexpr const char* kSwappedStep = "swapped";
inline constexpr const char* kHopperStep = "hopper2";

std::unique_ptr<LoadedStep> load_portable(Context& context, const Step& step);
std::unique_ptr<LoadedStep> load_hopper(Context& context, const Step& step);
// The problem is the plan's, as the steps before this one leave it.
std::unique_ptr<LoadedStep> load_cublaslt(Context& context, const Step& step,
                                          const Problem& problem);

}  // namespace gemmd::cuda
