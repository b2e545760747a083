#pragma once

#include "backends/opencl/driver/api.hpp"
#include "toolkits/gpu/shader/gpu.hpp"

namespace offramp::opencl {

/// The handles of `gpu`'s buffers are `cl_mem`s of `context`, and its programs are Functions.
std::unique_ptr<shader::Queue> create_queue(std::shared_ptr<shader::Gpu> gpu, cl_context context,
                                            cl_device_id device);

}  // namespace offramp::opencl
