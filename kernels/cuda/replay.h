#pragma once

#include <functional>
#include <memory>

#include "kernels/backend.h"
#include "kernels/cuda/context.h"

namespace gemmd::cuda {

// Captures what `queue` puts on the stream as a graph. Needs a current context.
std::unique_ptr<Replay> capture_replay(const Context& context, Stream stream,
                                       const std::function<void()>& queue);

}  // namespace gemmd::cuda
