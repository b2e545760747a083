#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "support/hash.hpp"
#include "toolkits/gpu/host/faults.hpp"
#include "toolkits/gpu/shader/launch.hpp"

// What Vulkan and OpenCL each implement: buffers, compiling and launching.

namespace offramp::shader {

using device::Region;

class GpuBuffer : public Buffer {
 public:
  GpuBuffer(const MemorySpace& space, void* handle, std::size_t size);

  /// Unlike its handle, never that of an earlier buffer.
  std::uint64_t serial() const { return serial_; }

 private:
  std::uint64_t serial_;
};

/// A compiled Shader.
class Program {
 public:
  virtual ~Program() = default;
};

/// A launch with its memory known.
struct Dispatch {
  const Program* program;
  /// The buffer of an empty tensor may be null.
  std::vector<Region> buffers;
  std::vector<std::int32_t> scalars;
  std::int64_t workgroups;
  /// Whether it must wait for the dispatches before it.
  bool waits = true;
};

/// Dispatches that one queue can run again and again.
class Commands {
 public:
  virtual ~Commands() = default;
};

class Gpu;

class Queue : public device::Stream {
 public:
  explicit Queue(Gpu& gpu) : gpu_(&gpu) {}

  virtual std::unique_ptr<Commands> prepare(std::span<const Dispatch> dispatches) = 0;
  virtual void submit(const Commands& commands) = 0;
  /// Runs the dispatches one by one, waits, and gives the seconds of each by the device's clock.
  virtual std::vector<double> time(std::span<const Dispatch> dispatches) = 0;

  /// Where this queue's kernels leave a FaultReport.
  Region faults();
  /// Makes the next `wait` look at that report.
  void expect_faults() { may_fault_ = true; }

  Event record() final;
  void wait(Event event) final;

 private:
  /// `record` and `wait` without regard to faults.
  virtual Event mark() = 0;
  virtual void await(Event event) = 0;

  void clear_faults();

  Gpu* gpu_;
  std::shared_ptr<Buffer> faults_;
  gpu::FaultReport report_;
  bool may_fault_ = false;
  /// After which `report_` is up to date.
  std::optional<Event> report_event_;
};

/// One device, shared by all models and threads. Its buffers are GpuBuffers, and keep it alive.
class Gpu : public MemorySpace {
 public:
  virtual const Capabilities& capabilities() const = 0;
  /// The device's name.
  virtual std::string model() const = 0;
  /// Everything outside a shader that its speed depends on: device, driver and compiler.
  virtual std::string identity() const = 0;
  virtual std::unique_ptr<Queue> create_queue() = 0;

  /// One for each shader, compiled at most once. They live as long as the Gpu. Throws a
  /// CompileError if one cannot be built.
  std::vector<const Program*> programs(std::span<const Shader* const> shaders);

 protected:
  /// For a destructor that must release the programs before the device.
  void forget_programs() { programs_.clear(); }

 private:
  /// The shaders differ from each other.
  virtual std::vector<std::unique_ptr<Program>> build(std::span<const Shader* const> shaders) = 0;

  std::mutex mutex_;
  std::map<Fingerprint, std::unique_ptr<Program>> programs_;
};

/// The open `T` of a unit, made if there is none. It closes when its last user lets go, so a lost
/// device can be opened again.
template <class T>
std::shared_ptr<T> shared_gpu(std::size_t unit) {
  static std::mutex mutex;
  static std::map<std::size_t, std::weak_ptr<T>> open;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<T> gpu = open[unit].lock();
  if (!gpu) {
    open[unit] = gpu = std::make_shared<T>(unit);
  }
  return gpu;
}

}  // namespace offramp::shader
