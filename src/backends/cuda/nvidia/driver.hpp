#pragma once

#include <cuda.h>

#include <memory>
#include <string_view>
#include <type_traits>

#include "backends/cuda/nvidia/library.hpp"

namespace offramp::cuda {

// CUDA 13's header renames this function to one that drivers before 12.8 lack.
#undef cuEventElapsedTime

struct Driver {
  SharedLibrary library;
  /// Such as 13000.
  int version;

  OFFRAMP_LIBRARY_FUNCTION(cuCtxPopCurrent);
  OFFRAMP_LIBRARY_FUNCTION(cuCtxPushCurrent);
  OFFRAMP_LIBRARY_FUNCTION(cuDeviceGet);
  OFFRAMP_LIBRARY_FUNCTION(cuDeviceGetAttribute);
  OFFRAMP_LIBRARY_FUNCTION(cuDeviceGetCount);
  OFFRAMP_LIBRARY_FUNCTION(cuDeviceGetName);
  OFFRAMP_LIBRARY_FUNCTION(cuDevicePrimaryCtxRetain);
  OFFRAMP_LIBRARY_FUNCTION(cuEventCreate);
  OFFRAMP_LIBRARY_FUNCTION(cuEventDestroy);
  CUresult (*cuEventElapsedTime)(float*, CUevent, CUevent) =
      reinterpret_cast<decltype(cuEventElapsedTime)>(library.find("cuEventElapsedTime"));
  OFFRAMP_LIBRARY_FUNCTION(cuEventRecord);
  OFFRAMP_LIBRARY_FUNCTION(cuEventSynchronize);
  OFFRAMP_LIBRARY_FUNCTION(cuFuncGetAttribute);
  OFFRAMP_LIBRARY_FUNCTION(cuFuncSetAttribute);
  OFFRAMP_LIBRARY_FUNCTION(cuGetErrorString);
  OFFRAMP_LIBRARY_FUNCTION(cuGraphDestroy);
  OFFRAMP_LIBRARY_FUNCTION(cuGraphExecDestroy);
  OFFRAMP_LIBRARY_FUNCTION(cuGraphGetNodes);
  OFFRAMP_LIBRARY_FUNCTION(cuGraphInstantiateWithFlags);
  OFFRAMP_LIBRARY_FUNCTION(cuGraphKernelNodeGetParams);
  OFFRAMP_LIBRARY_FUNCTION(cuGraphKernelNodeSetParams);
  OFFRAMP_LIBRARY_FUNCTION(cuGraphLaunch);
  OFFRAMP_LIBRARY_FUNCTION(cuGraphNodeGetType);
  OFFRAMP_LIBRARY_FUNCTION(cuLaunchKernelEx);
  OFFRAMP_LIBRARY_FUNCTION(cuMemAlloc);
  OFFRAMP_LIBRARY_FUNCTION(cuMemFree);
  OFFRAMP_LIBRARY_FUNCTION(cuMemFreeHost);
  OFFRAMP_LIBRARY_FUNCTION(cuMemGetInfo);
  OFFRAMP_LIBRARY_FUNCTION(cuMemHostAlloc);
  OFFRAMP_LIBRARY_FUNCTION(cuMemcpyDtoDAsync);
  OFFRAMP_LIBRARY_FUNCTION(cuMemcpyDtoHAsync);
  OFFRAMP_LIBRARY_FUNCTION(cuMemcpyHtoDAsync);
  OFFRAMP_LIBRARY_FUNCTION(cuModuleGetFunction);
  OFFRAMP_LIBRARY_FUNCTION(cuModuleLoadData);
  OFFRAMP_LIBRARY_FUNCTION(cuModuleUnload);
  OFFRAMP_LIBRARY_FUNCTION(cuOccupancyMaxActiveClusters);
  OFFRAMP_LIBRARY_FUNCTION(cuStreamBeginCapture);
  OFFRAMP_LIBRARY_FUNCTION(cuStreamCreate);
  OFFRAMP_LIBRARY_FUNCTION(cuStreamDestroy);
  OFFRAMP_LIBRARY_FUNCTION(cuStreamEndCapture);
  OFFRAMP_LIBRARY_FUNCTION(cuStreamSynchronize);
  OFFRAMP_LIBRARY_FUNCTION(cuStreamWaitEvent);
  OFFRAMP_LIBRARY_FUNCTION(cuThreadExchangeStreamCaptureMode);
};

/// Loads and starts the driver on first use. Throws a DeviceError that says what is missing.
const Driver& driver();

/// A library of the toolkit, such as "libnvrtc", of CUDA 13 or 12, whichever is at hand and is not
/// too new for the driver. If there is none, throws a DeviceError that calls it `title`.
SharedLibrary open_toolkit_library(std::string_view stem, std::string_view title);

/// Throws a DeviceError "CUDA could not `action`: ..." unless the call succeeded.
void check(CUresult result, std::string_view action);

inline CUdeviceptr device_pointer(const void* address) {
  return reinterpret_cast<CUdeviceptr>(address);
}

/// Makes a context current, and gives the thread its own back at the end. Meanwhile the thread may
/// allocate and wait even while another one, such as PyTorch's, records a graph.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context) noexcept;
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  bool pushed_;
  CUstreamCaptureMode other_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Frees what belongs to a context, from any thread.
struct Release {
  CUcontext context = nullptr;

  void operator()(CUevent event) const;
  void operator()(CUgraph graph) const;
  void operator()(CUgraphExec graph) const;
  void operator()(CUmodule module) const;
  void operator()(CUstream stream) const;
  /// Pinned host memory.
  void operator()(std::byte* memory) const;
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

}  // namespace offramp::cuda
