#include "backends/halide/execution/device.hpp"

#include "backends/halide/codegen/compile.hpp"
#include "backends/halide/execution/jit.hpp"
#include "backends/halide/execution/memory.hpp"
#include "backends/halide/execution/queue.hpp"
#include "backends/halide/lowering/lower.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/norm.hpp"
#include "platform/machine.hpp"
#include "toolkits/gpu/host/device.hpp"

namespace offramp::halide {
namespace {

Machine machine_of(const device::DeviceConfig& config) {
  Machine machine = host_machine();
  machine.is_gpu = config.unit == "opencl";
  machine.threads = config.threads > 0 ? config.threads : usable_cores();
  return machine;
}

/// Each step has one route, so nothing is ever tuned.
class Device final : public gpu::Device {
 public:
  explicit Device(const device::DeviceConfig& config)
      : gpu::Device(config, config.unit == "opencl" ? gpu_memory() : host_memory(), "", false),
        machine_(machine_of(config)),
        overrides_(config.text("schedule", ""), config.text("autoscheduler", ""), machine_) {}

  std::string description() const override { return compiler_signature(machine_) + ", fp32"; }

  std::optional<std::string> refusal(const ir::Graph& graph, ir::NodeId node) const override {
    return halide::refusal(graph, graph.node(node));
  }

 private:
  gpu::FusedGraph prepare(ir::Graph accepted) const override {
    // As a Norm, a group is one row of neighbours, which Halide can vectorise.
    return {std::move(accepted), Precision::Fp32,
            [](const ir::Graph& /*graph*/, const ir::Node& node) {
              return node.op.is<ir::GroupNorm>() || node.op.is<ir::Attention>();
            }};
  }

  gpu::Plan lower(const gpu::FusedGraph& partition, const Bindings& bindings,
                  gpu::Constants& constants) const override {
    return halide::lower(partition, bindings, constants, machine_, overrides_);
  }

  std::vector<gpu::CompiledSteps> build(std::span<Request> requests) const override {
    return compile_calls(requests, machine_);
  }

  std::string signature(const gpu::Route& route) const override {
    const auto [kernel, schedule] = route.code<ScheduledKernel>();
    return Pipeline::name_of(kernel, schedule, machine_);
  }

  std::unique_ptr<gpu::Queue> create_queue() const override {
    return halide::create_queue(memory(), machine_.threads);
  }

  Machine machine_;
  ScheduleOverrides overrides_;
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
