#pragma once

#include <string>
#include <vector>

#include "gemmd/device.h"

// What is known of an AMD GPU without using it.
namespace gemmd::hip {

// Of every GPU, in the runtime's order. Throws kUnavailable unless gemmd supports one of them.
std::vector<std::string> gpu_uuids();

// "gfx942".
std::string arch_of(int ordinal);

// Leaves `libraries` empty. Throws kUnsupported for an architecture that gemmd has no kernels for.
DeviceInfo describe_gpu(int ordinal);

// Whether the matrix cores take this FP8 type as it is.
bool is_native_fp8(const DeviceInfo& device, DType dtype);

// The dies with an L2 of their own, among which blocks are dealt out in turn.
int xcd_count(const DeviceInfo& device);

}  // namespace gemmd::hip
