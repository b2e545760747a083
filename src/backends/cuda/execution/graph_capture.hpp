#pragma once

#include <functional>

#include "backends/cuda/execution/gpu.hpp"

namespace offramp::cuda {

/// Records what `enqueue` puts on the stream that it is given, instead of running it. It may be
/// called more than once. `own` is a stream of the caller's. The context must be current.
Owned<CUgraphExec> capture_graph(const Gpu& gpu, CUstream own,
                                 const std::function<void(CUstream)>& enqueue);

}  // namespace offramp::cuda
