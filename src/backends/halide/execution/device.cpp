#include "backends/halide/execution/device.hpp"

#include <mutex>

#include "backends/halide/codegen/compile.hpp"
#include "backends/halide/execution/kernel.hpp"
#include "backends/halide/execution/memory.hpp"
#include "platform/machine.hpp"
#include "toolkits/gpu/passes/composites.hpp"

namespace offramp::halide {
namespace {

gpu::Partition prepare(ir::Graph accepted) {
  return {std::move(accepted), Precision::Fp32, gpu::is_composite};
}

Machine machine_of(const device::DeviceConfig& config) {
  Machine machine = host_machine();
  machine.is_gpu = config.unit == "opencl";
  machine.threads = config.threads > 0 ? config.threads : usable_cores();
  return machine;
}

/// What a device's partitions share.
struct Setup {
  explicit Setup(const device::DeviceConfig& config)
      : machine(machine_of(config)),
        overrides(config.text("schedule", ""), config.text("autoscheduler", ""), machine),
        memory(machine.is_gpu ? &gpu_memory() : &host_memory()) {}

  Machine machine;
  ScheduleOverrides overrides;
  MemorySpace* memory;
};

class Executable final : public device::Executable {
 public:
  Executable(const Setup& setup, ir::Graph graph)
      : setup_(&setup), partition_(prepare(std::move(graph))), constants_(*setup.memory) {}

  std::unique_ptr<device::Kernel> specialise(const Bindings& bindings) const override {
    const std::scoped_lock lock(mutex_);
    Plan plan = lower(partition_, bindings, constants_, setup_->machine);
    Stream stream(*setup_->memory);
    constants_.flush([&](const Tensor& from, const Buffer& to) {
      stream.upload(from.bytes(), {&to}, from.byte_size());
    });
    return make_kernel(std::move(plan), setup_->overrides, setup_->machine);
  }

 private:
  const Setup* setup_;
  gpu::Partition partition_;
  mutable std::mutex mutex_;
  mutable gpu::Constants constants_;
};

class Device final : public device::Device {
 public:
  explicit Device(const device::DeviceConfig& config) : name_(config.name), setup_(config) {}

  std::string name() const override { return name_; }
  std::string description() const override { return compiler_signature(setup_.machine) + ", fp32"; }
  MemorySpace& memory() const override { return *setup_.memory; }
  std::unique_ptr<device::Stream> create_stream() const override {
    return std::make_unique<Stream>(*setup_.memory);
  }

  std::optional<std::string> refusal(const ir::Graph& graph, ir::NodeId node) const override {
    return halide::refusal(graph, graph.node(node));
  }

  std::unique_ptr<device::Executable> compile(ir::Graph partition) const override {
    return std::make_unique<Executable>(setup_, std::move(partition));
  }

 private:
  std::string name_;
  Setup setup_;
};

class Backend final : public device::Backend {
 public:
  /// Neither counts as hardware, so that "auto" prefers the back ends made for each.
  std::vector<device::Unit> units() const override {
    return {{"cpu", compiler_signature({}), false},
            {"opencl", "the OpenCL device that Halide's runtime picks", false}};
  }

  void check(const device::Unit& unit) const override {
    if (unit.suffix == "opencl") {
      gpu_memory();
    }
  }

  std::vector<std::string> option_keys() const override { return {"autoscheduler", "schedule"}; }

  std::shared_ptr<device::Device> open(const device::DeviceConfig& config) const override {
    return std::make_shared<Device>(config);
  }
};

}  // namespace

const device::Backend& backend() {
  static const Backend instance;
  return instance;
}

}  // namespace offramp::halide
