#include "backends/cuda/nvidia/driver.hpp"

#include <algorithm>

#include "support/fail.hpp"

namespace offramp::cuda {
namespace {

/// The releases of CUDA whose libraries have the same interface, as far as it is used here.
constexpr int oldest_major = 12;
constexpr int newest_major = 13;

/// What every driver has, however old.
struct Bootstrap {
  SharedLibrary library;

  OFFRAMP_LIBRARY_FUNCTION(cuDriverGetVersion);
  OFFRAMP_LIBRARY_FUNCTION(cuInit);
};

Driver load_driver() {
  const Bootstrap start{open_library({"libcuda.so.1"}, "the NVIDIA driver is missing")};
  const CUresult started = start.cuInit(0);
  if (started == CUDA_ERROR_STUB_LIBRARY) {
    fail<DeviceError>("the NVIDIA driver is missing (libcuda.so.1 is only the toolkit's stub)");
  }
  if (started == CUDA_ERROR_NO_DEVICE) {
    fail<DeviceError>("the NVIDIA driver finds no GPU");
  }
  int version = 0;
  if (started != CUDA_SUCCESS || start.cuDriverGetVersion(&version) != CUDA_SUCCESS) {
    fail<DeviceError>("the NVIDIA driver did not start (CUDA error {})", static_cast<int>(started));
  }
  if (version / 1000 < oldest_major) {
    fail<DeviceError>("the NVIDIA driver is too old: it supports CUDA {}.{}, and Offramp needs {}",
                      version / 1000, version % 1000 / 10, oldest_major);
  }
  return {start.library, version};
}

/// Kernels can be compiled without a driver, and then any release will do.
int newest_usable_major() {
  try {
    return std::min(driver().version / 1000, newest_major);
  } catch (const DeviceError&) {
    return newest_major;
  }
}

}  // namespace

const Driver& driver() {
  // Never destroyed, so that models held in static variables can still free their memory.
  static const Driver* const loaded = new Driver(load_driver());
  return *loaded;
}

SharedLibrary open_toolkit_library(std::string_view stem, std::string_view title) {
  const int newest = newest_usable_major();
  std::vector<std::string> files;
  for (int major = newest; major >= oldest_major; --major) {
    files.push_back(fmt::format("{}.so.{}", stem, major));
  }
  return open_library(
      files, fmt::format("{0} is missing: install CUDA {1}, or pip install 'offramp[cuda{1}]'",
                         title, newest));
}

void check(CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS) {
    const char* reason = nullptr;
    driver().cuGetErrorString(result, &reason);
    fail<DeviceError>("CUDA could not {}: {}", action,
                      reason != nullptr ? reason : "unknown error");
  }
}

ContextScope::ContextScope(CUcontext context) noexcept
    : pushed_(driver().cuCtxPushCurrent(context) == CUDA_SUCCESS) {
  driver().cuThreadExchangeStreamCaptureMode(&other_mode_);
}

ContextScope::~ContextScope() {
  driver().cuThreadExchangeStreamCaptureMode(&other_mode_);
  if (pushed_) {
    CUcontext popped = nullptr;
    driver().cuCtxPopCurrent(&popped);
  }
}

void Release::operator()(CUevent event) const {
  const ContextScope scope(context);
  driver().cuEventDestroy(event);
}

void Release::operator()(CUgraph graph) const {
  const ContextScope scope(context);
  driver().cuGraphDestroy(graph);
}

void Release::operator()(CUgraphExec graph) const {
  const ContextScope scope(context);
  driver().cuGraphExecDestroy(graph);
}

void Release::operator()(CUmodule module) const {
  const ContextScope scope(context);
  driver().cuModuleUnload(module);
}

void Release::operator()(CUstream stream) const {
  const ContextScope scope(context);
  driver().cuStreamDestroy(stream);
}

void Release::operator()(std::byte* memory) const {
  const ContextScope scope(context);
  driver().cuMemFreeHost(memory);
}

}  // namespace offramp::cuda
