#pragma once

// On AMD's GPUs a kernel starts only when the one before it on the stream has ended.

#include "formats.cuh"

namespace gemmd::device {

DEVICE void wait_for_previous_kernel() {}
DEVICE void let_next_kernel_start() {}

// So there is no time to fill with prefetches.
DEVICE void prefetch_line(const char* /*address*/) {}

}  // namespace gemmd::device
