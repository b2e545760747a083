#pragma once

#include <cuda.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "backends/cuda/codegen/call.hpp"

struct cudnnContext;

namespace offramp::cuda {

/// The most scratch memory that a library may ask for, which is what cuBLASLt wants on Hopper.
inline constexpr std::size_t max_workspace_bytes = std::size_t{32} << 20;

/// cuDNN's state for one stream, made on first use.
class DnnHandle {
 public:
  DnnHandle(CUcontext context, CUstream stream) : context_(context), stream_(stream) {}
  DnnHandle(const DnnHandle&) = delete;
  DnnHandle& operator=(const DnnHandle&) = delete;
  ~DnnHandle();

  cudnnContext* get();
  void set_stream(CUstream stream);

 private:
  CUcontext context_;
  CUstream stream_;
  cudnnContext* handle_ = nullptr;
};

/// Where and on what a call runs. Its context is current.
struct LaunchFrame {
  CUstream stream;
  DnnHandle* dnn;
  std::function<std::byte*(Location)> address;
  std::byte* workspace;
};

/// A library call with its algorithm chosen. Any thread may run it.
class LibraryPlan {
 public:
  virtual ~LibraryPlan() = default;
  virtual std::size_t workspace_bytes() const = 0;
  virtual void run(const LaunchFrame& frame) const = 0;
};

/// Best first, by the library's own estimate. The order is the same in every process.
using LibraryPlans = std::vector<std::shared_ptr<const LibraryPlan>>;

/// These give up to `count` plans, all of which accumulate in float32 and always give the same
/// result; none if the library cannot do the call. The context must be current.
LibraryPlans plan_call(const BlasCall& call, CUcontext context, std::size_t count);
LibraryPlans plan_call(const DnnCall& call, DnnHandle& handle, std::size_t count);

/// These load the library, or throw a DeviceError that says it is missing or too old.
std::size_t blas_version();
std::size_t dnn_version();

}  // namespace offramp::cuda
