#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "toolkits/gpu/host/faults.hpp"
#include "toolkits/gpu/host/host_copy.hpp"
#include "toolkits/gpu/host/plan.hpp"

namespace offramp::gpu {

/// One route of a step, which any thread can launch. Each back end adds what its queue needs.
struct CompiledStep {
  virtual ~CompiledStep() = default;

  device::StepInfo info;
  std::size_t workspace_bytes = 0;
};

using CompiledSteps = std::vector<std::shared_ptr<CompiledStep>>;

/// Steps, and the memory to run them on.
struct Batch {
  std::span<const std::shared_ptr<CompiledStep>> steps;
  const Places* places;
  const device::Arguments* arguments;

  template <class Own>
  const Own& step(std::size_t i) const {
    return static_cast<const Own&>(*steps[i]);
  }
  device::Region resolve(device::Location location) const {
    return places->resolve(location, *arguments);
  }
  Batch with(std::span<const std::shared_ptr<CompiledStep>> others) const {
    return {others, places, arguments};
  }
};

/// What a queue keeps to launch one batch again at the same addresses.
class Recording {
 public:
  virtual ~Recording() = default;
};

class Queue : public device::Stream {
 public:
  /// `recording` is null the first time that the batch comes with these addresses.
  virtual void launch(const Batch& batch, std::unique_ptr<Recording>& recording) = 0;
  /// Runs the batch, waits, and gives the seconds that each step took.
  virtual std::vector<double> time(const Batch& batch) = 0;
  /// The seconds that each of several routes of one step takes. By default they take turns, so that
  /// none finds its code in the caches, and all meet the same clocks.
  virtual std::vector<double> compare(const Batch& candidates);
  /// A number that stands for a buffer's memory in recordings, and is aligned as its start is.
  virtual std::uint64_t identify(const Buffer& buffer) const = 0;

  void copy_with(std::shared_ptr<HostCopier> copier) { copier_ = std::move(copier); }

 protected:
  HostCopier& copier() const { return *copier_; }

 private:
  std::shared_ptr<HostCopier> copier_ = std::make_shared<HostCopier>(1);
};

/// A queue whose kernels report bad data in a buffer, which it reads back with each event.
class ReportingQueue : public Queue {
 public:
  explicit ReportingQueue(MemorySpace& memory) : memory_(&memory) {}

  Event record() final;
  void wait(Event event) final;

 protected:
  /// Where kernels leave a FaultReport. Nothing is read back until this has been asked for.
  device::Region faults();
  /// `record` and `wait` without regard to faults.
  virtual Event mark() = 0;
  virtual void await(Event event) = 0;

 private:
  void clear_faults();

  MemorySpace* memory_;
  std::shared_ptr<Buffer> faults_;
  FaultReport report_;
  /// After which `report_` is up to date.
  std::optional<Event> report_event_;
};

}  // namespace offramp::gpu
