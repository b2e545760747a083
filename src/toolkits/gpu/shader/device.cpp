#include "toolkits/gpu/shader/device.hpp"

#include <mutex>

#include "support/fail.hpp"
#include "toolkits/gpu/shader/tuner.hpp"

namespace offramp::shader {
namespace {

/// What the partitions of one model share while they are specialised, one at a time.
struct SharedState {
  SharedState(const device::DeviceConfig& config, std::shared_ptr<Gpu> opened,
              const Overrides& overrides)
      : gpu(std::move(opened)),
        capabilities(overrides.capabilities.value_or(gpu->capabilities())),
        forced_route(overrides.route),
        tuned_shapes(gpu::tuned_shapes(config, capabilities.is_hardware)),
        tuner(*gpu) {}

  std::shared_ptr<Gpu> gpu;
  Capabilities capabilities;
  std::optional<std::size_t> forced_route;
  int tuned_shapes;
  std::mutex mutex;
  Tuner tuner;
};

void upload(gpu::Constants& constants, Gpu& gpu) {
  std::mutex mutex;
  std::unique_ptr<Queue> queue;
  constants.flush([&](const Tensor& from, const Buffer& to) {
    const std::scoped_lock lock(mutex);
    if (!queue) {
      queue = gpu.create_queue();
    }
    queue->upload(from.bytes(), {&to}, from.byte_size());
    queue->wait(queue->record());
  });
}

class Executable final : public device::Executable {
 public:
  Executable(SharedState& shared, ir::Graph graph, Precision precision)
      : shared_(&shared),
        partition_(prepare(std::move(graph), precision, shared.capabilities)),
        constants_(*shared.gpu) {}

  std::unique_ptr<device::Kernel> specialise(const Bindings& bindings) const override {
    Gpu& gpu = *shared_->gpu;
    const std::scoped_lock lock(shared_->mutex);
    Plan plan = lower(partition_, bindings, constants_, shared_->capabilities);
    upload(constants_, gpu);
    auto ports = gpu::PortSizes::of(partition_.graph, bindings);
    std::vector<StepRoute> choices =
        shared_->tuner.choose(plan, ports, shapes_seen_++ < shared_->tuned_shapes);
    for (auto& [step, route] : choices) {
      route = std::min(shared_->forced_route.value_or(route), step->routes.size() - 1);
    }
    std::vector<CompiledStep> steps = compile_steps(gpu, choices);
    return std::make_unique<Kernel>(gpu, std::move(plan), std::move(ports), std::move(steps));
  }

 private:
  SharedState* shared_;
  gpu::Partition partition_;
  // The shared mutex guards these.
  mutable gpu::Constants constants_;
  mutable std::int64_t shapes_seen_ = 0;
};

class Device final : public device::Device {
 public:
  Device(const device::DeviceConfig& config, std::shared_ptr<Gpu> gpu, const Overrides& overrides)
      : name_(config.name),
        precision_(config.precision),
        shared_(config, std::move(gpu), overrides) {}

  std::string name() const override { return name_; }
  std::string description() const override {
    const bool narrows = precision_ != Precision::Tf32 && shared_.capabilities.shorts;
    return fmt::format("{}, {}", shared_.gpu->model(), narrows ? precision_ : Precision::Fp32);
  }
  MemorySpace& memory() const override { return *shared_.gpu; }
  std::unique_ptr<device::Stream> create_stream() const override {
    return shared_.gpu->create_queue();
  }

  std::optional<std::string> refusal(const ir::Graph& graph, ir::NodeId node) const override {
    return shader::refusal(graph, graph.node(node), shared_.capabilities);
  }

  std::unique_ptr<device::Executable> compile(ir::Graph partition) const override {
    return std::make_unique<Executable>(shared_, std::move(partition), precision_);
  }

  /// Rough rates of any discrete GPU. A software driver is never chosen for its speed, so it keeps
  /// what it is given.
  std::optional<Costs> costs() const override {
    if (!shared_.capabilities.is_hardware) {
      return std::nullopt;
    }
    return Costs{.flops_per_second = 5e10 * shared_.capabilities.hardware.cores,
                 .transfer_bytes_per_second = 5e9,
                 .round_trip_seconds = 50e-6};
  }

 private:
  std::string name_;
  Precision precision_;
  mutable SharedState shared_;
};

}  // namespace

std::shared_ptr<device::Device> Backend::open_with(const device::DeviceConfig& config,
                                                   const Overrides& overrides) const {
  return std::make_shared<Device>(config, gpu(std::stoul(config.unit)), overrides);
}

}  // namespace offramp::shader
