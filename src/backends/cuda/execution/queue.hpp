#pragma once

#include "backends/cuda/execution/gpu.hpp"
#include "toolkits/gpu/host/queue.hpp"

namespace offramp::cuda {

/// It launches `Launches` one by one the first time that it runs them on some memory, and as one
/// CUDA graph from then on, so a shape that never returns costs no graph.
std::unique_ptr<gpu::Queue> create_queue(const Gpu& gpu);

}  // namespace offramp::cuda
