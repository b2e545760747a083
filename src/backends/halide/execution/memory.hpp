#pragma once

#include <HalideRuntime.h>

#include "device/device.hpp"
#include "toolkits/gpu/host/faults.hpp"

namespace offramp::halide {

/// The memory of the OpenCL device that Halide's runtime picks. Throws a DeviceError if there is
/// none.
MemorySpace& gpu_memory();

/// Points `buffer` at a region in either memory, and returns the offset in bytes that the pipeline
/// has yet to add.
std::size_t point_at(halide_buffer_t& buffer, device::Region region);

/// Pipelines for the CPU have finished when they return. Those for the GPU share the runtime's one
/// queue.
class Stream final : public device::Stream {
 public:
  explicit Stream(MemorySpace& memory);

  void upload(const std::byte* from, device::Region to, std::size_t bytes) override;
  void download(device::Region from, std::byte* to, std::size_t bytes) override;
  void copy(device::Region from, device::Region to, std::size_t bytes) override;
  Event record() override { return ++recorded_; }
  void wait(Event event) override;

  /// Waits without regard to faults.
  void finish() const;
  /// Where a pipeline leaves a FaultReport, which the next `wait` will look at.
  device::Region faults();

 private:
  void clear_faults();

  std::shared_ptr<Buffer> faults_;
  bool may_fault_ = false;
  Event recorded_ = 0;
};

}  // namespace offramp::halide
