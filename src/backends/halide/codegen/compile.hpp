#pragma once

#include "backends/halide/lowering/schedule.hpp"

// The door to Halide itself, whose header only this folder includes.

namespace offramp::halide {

Machine host_machine();

/// Of Halide and of the target, for the keys of caches.
std::string compiler_signature(const Machine& machine);

/// Equal only for kernels whose pipelines are.
std::string describe(const gpu::Kernel& kernel);

/// An object file that defines `int NAME_argv(void** arguments)`, and needs the runtime's. Throws a
/// CompileError with Halide's message.
///
/// The arguments are, for each load in the order of the kernel's accesses, a buffer and an int32
/// offset in elements; the store's offset; the int32 site of faults; the store's buffer; and, if
/// the kernel checks data, a buffer that holds a FaultReport. On a CPU pipelines read only
/// the addresses of buffers, and ignore the offsets. On a GPU every buffer has one dimension.
std::string compile_pipeline(const gpu::Kernel& kernel, const Schedule& schedule,
                             const Machine& machine, const std::string& name);

/// LLVM bitcode with Halide's runtime, for the CPU and for OpenCL.
std::string compile_runtime();

}  // namespace offramp::halide
