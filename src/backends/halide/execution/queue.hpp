#pragma once

#include "backends/halide/lowering/schedule.hpp"
#include "toolkits/gpu/host/tuner.hpp"

namespace offramp::halide {

/// Compiles each distinct pipeline once, all in parallel.
std::vector<gpu::CompiledSteps> compile_calls(std::span<const gpu::StepCompiler::Request> requests,
                                              const Machine& machine);

/// Runs those. Pipelines for the CPU have finished when they return, and those for the GPU share
/// the runtime's one queue.
std::unique_ptr<gpu::Queue> create_queue(MemorySpace& memory, int threads);

}  // namespace offramp::halide
