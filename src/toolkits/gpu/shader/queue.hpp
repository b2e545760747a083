#pragma once

#include "toolkits/gpu/host/queue.hpp"
#include "toolkits/gpu/shader/launch.hpp"

namespace offramp::shader {

using device::Region;

/// Its address is only its own: a driver's handle need not be aligned, as a tensor's address must.
class GpuBuffer : public Buffer {
 public:
  GpuBuffer(const MemorySpace& space, std::size_t size);

  /// Unlike its address, never that of an earlier buffer.
  std::uint64_t serial() const { return serial_; }

 private:
  std::uint64_t serial_;
};

/// A compiled Shader.
class Pipeline {
 public:
  virtual ~Pipeline() = default;

  /// False if it takes so many registers that the device cannot hold a workgroup of it.
  bool fits = true;
};

struct CompiledLaunch final : gpu::CompiledStep {
  /// Its shader's text is gone.
  Launch launch;
  const Pipeline* pipeline = nullptr;
  int fault_site = 0;
  /// Takes the place of the launch's own list.
  std::vector<CompiledLaunch> earlier;
};

/// A launch with its memory known.
struct Dispatch {
  const Pipeline* pipeline;
  /// The buffer of an empty tensor may be null.
  std::vector<Region> buffers;
  std::vector<std::int32_t> scalars;
  std::int64_t workgroups;
  /// Whether it must wait for the dispatches before it.
  bool waits = true;
  /// As in Launch.
  double operations = 0;
  /// Of its buffers.
  std::span<const Binding> bindings = {};
};

/// The dispatches in runs that each take a small part of the two seconds after which a watchdog
/// may reset the GPU, as far as that can be done between dispatches.
std::vector<std::span<const Dispatch>> split_for_watchdog(std::span<const Dispatch> dispatches,
                                                          int cores);

/// Clears `waits` in each dispatch that neither reads what the ones since the last wait write, nor
/// writes what they touch.
void drop_needless_waits(std::span<Dispatch> dispatches);

/// What Vulkan's and OpenCL's queues share. Their buffers are GpuBuffers.
class Queue : public gpu::ReportingQueue {
 public:
  using ReportingQueue::ReportingQueue;

  void launch(const gpu::Batch& batch, std::unique_ptr<gpu::Recording>& recording) final;
  std::vector<double> time(const gpu::Batch& batch) final;
  std::uint64_t identify(const Buffer& buffer) const final;

  virtual std::unique_ptr<gpu::Recording> prepare(std::span<const Dispatch> dispatches) = 0;
  virtual void submit(const gpu::Recording& recording) = 0;
  /// Runs the dispatches one by one, waits, and gives the seconds of each. By default the host's
  /// clock tells.
  virtual std::vector<double> time_each(std::span<const Dispatch> dispatches);

 private:
  std::vector<Dispatch> dispatches(const gpu::Batch& batch);
};

}  // namespace offramp::shader
