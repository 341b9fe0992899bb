#pragma once

#include "kernels/gpu/catalog.h"
#include "kernels/gpu/runtime.h"

namespace gemmd::gpu {

// The runtime must outlive the result.
std::unique_ptr<Backend> make_backend(std::unique_ptr<GpuCatalog> catalog, Runtime& runtime,
                                      std::unique_ptr<Launcher> launcher, const Compiler& compiler,
                                      const std::filesystem::path& code_cache);

}  // namespace gemmd::gpu
