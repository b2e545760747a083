#include "backends/cuda/execution/gpu.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <mutex>

#include "support/fail.hpp"

namespace offramp::cuda {
namespace {

CUdevice device_at(int ordinal) {
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, ordinal), "find the GPU");
  return device;
}

int attribute(int ordinal, CUdevice_attribute name) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, name, device_at(ordinal)), "describe the GPU");
  return value;
}

class DeviceBuffer final : public Buffer {
 public:
  DeviceBuffer(const Gpu& gpu, CUdeviceptr pointer, std::size_t size)
      : Buffer(gpu, std::bit_cast<void*>(pointer), size), context_(gpu.context()) {}

  ~DeviceBuffer() override {
    const ContextScope scope(context_);
    driver().cuMemFree(device_pointer(address()));
  }

 private:
  CUcontext context_;
};

}  // namespace

std::string gpu_name(int ordinal) {
  std::array<char, 256> name{};
  check(driver().cuDeviceGetName(name.data(), name.size(), device_at(ordinal)), "describe the GPU");
  return name.data();
}

int compute_capability(int ordinal) {
  return (10 * attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)) +
         attribute(ordinal, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

Gpu::Gpu(int ordinal)
    : name_(fmt::format("cuda:{}", ordinal)),
      model_(gpu_name(ordinal)),
      device_(device_at(ordinal)) {
  architecture_ = {
      .version = compute_capability(ordinal),
      .multiprocessors = attribute(ordinal, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .shared_bytes = attribute(ordinal, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
  check(driver().cuDevicePrimaryCtxRetain(&context_, device_), "start " + model_);
}

Gpu& Gpu::get(int ordinal) {
  static std::mutex mutex;
  static auto* const gpus = new std::map<int, std::unique_ptr<Gpu>>;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Gpu>& gpu = (*gpus)[ordinal];
  if (!gpu) {
    gpu.reset(new Gpu(ordinal));
  }
  return *gpu;
}

std::shared_ptr<Buffer> Gpu::allocate(std::size_t bytes) {
  const ContextScope scope(context_);
  CUdeviceptr pointer = 0;
  const CUresult result = driver().cuMemAlloc(&pointer, std::max<std::size_t>(bytes, 1));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    std::size_t free = 0;
    std::size_t total = 0;
    driver().cuMemGetInfo(&free, &total);
    fail<DeviceError>("{} is out of memory: {} MiB are needed, and {} of its {} MiB are free",
                      name_, (bytes >> 20) + 1, free >> 20, total >> 20);
  }
  check(result, "allocate memory");
  return std::make_shared<DeviceBuffer>(*this, pointer, bytes);
}

Owned<CUevent> Gpu::create_event(bool is_timed) const {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, is_timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING),
        "create an event");
  return {event, {context_}};
}

Owned<std::byte*> Gpu::allocate_pinned(std::size_t bytes) const {
  void* memory = nullptr;
  check(driver().cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP), "pin host memory");
  return {static_cast<std::byte*>(memory), {context_}};
}

void Gpu::write(const Tensor& from, device::Region to) const {
  if (from.size() > 0) {
    const ContextScope scope(context_);
    check(driver().cuMemcpyHtoDAsync(device_pointer(to.address()), from.bytes(), from.byte_size(),
                                     CU_STREAM_PER_THREAD),
          "copy weights");
    check(driver().cuStreamSynchronize(CU_STREAM_PER_THREAD), "copy weights");
  }
}

}  // namespace offramp::cuda
