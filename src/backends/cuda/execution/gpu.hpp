#pragma once

#include <string>

#include "backends/cuda/codegen/architecture.hpp"
#include "backends/cuda/nvidia/driver.hpp"
#include "device/device.hpp"
#include "offramp/tensor.hpp"
#include "tensor/buffer.hpp"

namespace offramp::cuda {

/// The name of a GPU, and its compute capability, such as 90. Asking does not start it.
std::string gpu_name(int ordinal);
int compute_capability(int ordinal);

/// One GPU and its memory. It uses the primary context, which other CUDA code in the process
/// shares, and lives until the process ends.
class Gpu final : public MemorySpace {
 public:
  static Gpu& get(int ordinal);

  CUdevice device() const { return device_; }
  CUcontext context() const { return context_; }
  const Architecture& architecture() const { return architecture_; }
  const std::string& model() const { return model_; }

  std::string_view name() const override { return name_; }
  std::shared_ptr<Buffer> allocate(std::size_t bytes) override;
  std::size_t alignment() const override { return 256; }

  // These need the context to be current.
  Owned<CUevent> create_event(bool is_timed) const;
  /// Host memory that copies can run from in the background, and that kernels can address.
  Owned<std::byte*> allocate_pinned(std::size_t bytes) const;

  /// Copies a contiguous tensor, and waits for that.
  void write(const Tensor& from, device::Region to) const;

 private:
  explicit Gpu(int ordinal);

  std::string name_;
  std::string model_;
  CUdevice device_;
  CUcontext context_ = nullptr;
  Architecture architecture_;
};

}  // namespace offramp::cuda
