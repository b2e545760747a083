#pragma once

#include "backends/opencl/driver/api.hpp"
#include "toolkits/gpu/shader/gpu.hpp"

namespace offramp::opencl {

class Memory final : public shader::GpuBuffer {
 public:
  Memory(std::shared_ptr<const shader::Gpu> gpu, Owned<cl_mem> memory, std::size_t size)
      : GpuBuffer(*gpu, size), gpu_(std::move(gpu)), memory_(std::move(memory)) {}

  cl_mem handle() const { return memory_.get(); }

 private:
  std::shared_ptr<const shader::Gpu> gpu_;
  Owned<cl_mem> memory_;
};

/// The handles of `gpu`'s buffers are `cl_mem`s of `context`, and its programs are Functions.
std::unique_ptr<shader::Queue> create_queue(std::shared_ptr<shader::Gpu> gpu, cl_context context,
                                            cl_device_id device);

}  // namespace offramp::opencl
