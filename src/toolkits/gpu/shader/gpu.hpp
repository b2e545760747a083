#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "support/hash.hpp"
#include "toolkits/gpu/shader/queue.hpp"

namespace offramp::shader {

/// What Vulkan and OpenCL each implement: one device, shared by all models and threads. Its buffers
/// are GpuBuffers, and keep it alive.
class Gpu : public MemorySpace {
 public:
  Gpu(const std::string& backend, std::size_t unit) : name_(backend + ":" + std::to_string(unit)) {}

  std::string_view name() const final { return name_; }
  virtual const Capabilities& capabilities() const = 0;
  /// The device's name.
  virtual std::string model() const = 0;
  /// Everything outside a shader that its speed depends on: device, driver and compiler.
  virtual std::string identity() const = 0;
  virtual std::unique_ptr<Queue> create_queue() = 0;

  /// One for each shader, compiled at most once. They live as long as the Gpu. Throws a
  /// CompileError if one cannot be built.
  std::vector<const Pipeline*> pipelines(std::span<const Shader* const> shaders);
  /// Null unless it has been compiled.
  const Pipeline* find_pipeline(const Shader& shader);
  std::size_t pipeline_count() {
    const std::scoped_lock lock(mutex_);
    return pipelines_.size();
  }

 protected:
  /// For a destructor that must release the pipelines before the device.
  void forget_pipelines() { pipelines_.clear(); }

 private:
  /// The shaders differ from each other.
  virtual std::vector<std::unique_ptr<Pipeline>> build(std::span<const Shader* const> shaders) = 0;

  std::string name_;
  std::mutex mutex_;
  std::map<Fingerprint, std::unique_ptr<Pipeline>> pipelines_;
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
