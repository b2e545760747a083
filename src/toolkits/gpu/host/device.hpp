#pragma once

#include <mutex>

#include "device/backend.hpp"
#include "toolkits/gpu/host/plan_builder.hpp"
#include "toolkits/gpu/host/tuner.hpp"

namespace offramp::gpu {

/// The host's side of a device that compiles kernels from source. For each shape of a partition it
/// has the back end make a plan, uploads new constants, tunes and compiles the steps, and replays
/// them. It specialises one partition at a time.
class Device : public device::Device, private StepCompiler {
 public:
  /// `machine` is as for the Tuner. Unless the option `tuned_shapes` says otherwise, steps are
  /// timed only on hardware. For tests, `forced_route` takes the place of timing.
  Device(const device::DeviceConfig& config, MemorySpace& memory, std::string machine,
         bool is_hardware, std::optional<std::size_t> forced_route = {});

  std::string name() const final { return name_; }
  MemorySpace& memory() const final { return *memory_; }
  std::unique_ptr<device::Stream> create_stream() const final;
  std::unique_ptr<device::Executable> compile(ir::Graph partition) const final;

 protected:
  using Request = StepCompiler::Request;

  ThreadPool& pool() const { return copier_->pool(); }

 private:
  class Executable;

  /// Fuses a graph of accepted nodes.
  virtual FusedGraph prepare(ir::Graph accepted) const = 0;
  virtual Plan lower(const FusedGraph& partition, const Bindings& bindings,
                     Constants& constants) const = 0;
  /// Flushes them, by default through a queue.
  virtual void upload(Constants& constants) const;

  std::string name_;
  MemorySpace* memory_;
  /// For how many shapes of a partition its steps are timed. Timing takes up to seconds, which a
  /// model whose shapes keep changing cannot spend on each.
  double tuned_shapes_;
  std::optional<std::size_t> forced_route_;
  mutable std::mutex mutex_;
  std::shared_ptr<HostCopier> copier_;
  mutable Tuner tuner_;
};

}  // namespace offramp::gpu
