#pragma once

#include <memory>
#include <string>

#include "kernels/backend.h"
#include "kernels/cuda/context.h"

// The kinds of memory that a GPU can address; see Backend. These need a current context.
namespace gemmd::cuda {

std::unique_ptr<Memory> allocate_on(const Context& context, uint64_t size_bytes);
std::unique_ptr<Memory> map_host_on(const Context& context, void* mapping, uint64_t size_bytes);
std::unique_ptr<Memory> open_shared_on(const Context& context, const std::string& handle);

}  // namespace gemmd::cuda
