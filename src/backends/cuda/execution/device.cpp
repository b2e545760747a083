#include "backends/cuda/execution/device.hpp"

#include <mutex>

#include "backends/cuda/execution/kernel.hpp"
#include "backends/cuda/lowering/lower.hpp"
#include "backends/cuda/nvidia/nvrtc.hpp"
#include "support/fail.hpp"

namespace offramp::cuda {
namespace {

/// What the partitions of one model share while they are specialised, one at a time.
struct SharedState {
  SharedState(Gpu& gpu, int tuned_shapes, std::optional<std::size_t> forced_route)
      : gpu(&gpu), tuner(gpu), tuned_shapes(tuned_shapes), forced_route(forced_route) {}

  Gpu* gpu;
  std::mutex mutex;
  Tuner tuner;
  int tuned_shapes;
  std::optional<std::size_t> forced_route;
};

class Executable final : public device::Executable {
 public:
  Executable(SharedState& shared, ir::Graph graph, const Settings& settings)
      : shared_(&shared),
        settings_(&settings),
        partition_(prepare(std::move(graph), settings)),
        constants_(*shared.gpu) {}

  std::unique_ptr<device::Kernel> specialise(const Bindings& bindings) const override {
    Gpu& gpu = *shared_->gpu;
    const std::scoped_lock lock(shared_->mutex);
    const ContextScope scope(gpu.context());
    Plan plan = lower(partition_, bindings, constants_, *settings_);
    constants_.flush([&](const Tensor& from, const Buffer& to) { gpu.write(from, to); });
    PortSizes ports = PortSizes::of(partition_.graph, bindings);
    std::vector<Launches> steps =
        shared_->forced_route
            ? shared_->tuner.force(plan, *shared_->forced_route)
            : shared_->tuner.choose(plan, ports, shapes_seen_++ < shared_->tuned_shapes);
    return std::make_unique<Kernel>(gpu, std::move(plan), std::move(ports), std::move(steps));
  }

 private:
  SharedState* shared_;
  const Settings* settings_;
  gpu::Partition partition_;
  // The shared mutex guards these.
  mutable Constants constants_;
  mutable std::int64_t shapes_seen_ = 0;
};

class Device final : public device::Device {
 public:
  Device(const device::DeviceConfig& config, Gpu& gpu, std::optional<std::size_t> forced_route)
      : name_(config.name),
        settings_{gpu.architecture(), config.precision},
        shared_(gpu, gpu::tuned_shapes(config, true), forced_route) {}

  std::string name() const override { return name_; }
  std::string description() const override {
    return fmt::format("{}, {}", shared_.gpu->model(), settings_.precision);
  }
  MemorySpace& memory() const override { return *shared_.gpu; }

  std::unique_ptr<device::Stream> create_stream() const override {
    const ContextScope scope(shared_.gpu->context());
    return std::make_unique<Stream>(*shared_.gpu);
  }

  std::optional<std::string> refusal(const ir::Graph& graph, ir::NodeId node) const override {
    return cuda::refusal(graph, graph.node(node), settings_);
  }

  std::unique_ptr<device::Executable> compile(ir::Graph partition) const override {
    return std::make_unique<Executable>(shared_, std::move(partition), settings_);
  }

  /// A multiprocessor sustains about 100 GFLOP/s on ordinary float32 layers. Transfers are bound by
  /// the CPU's copy into pinned memory.
  std::optional<Costs> costs() const override {
    return Costs{.flops_per_second = 1e11 * settings_.architecture.multiprocessors,
                 .transfer_bytes_per_second = 1e10,
                 .round_trip_seconds = 25e-6};
  }

 private:
  std::string name_;
  Settings settings_;
  mutable SharedState shared_;
};

class Backend final : public device::Backend {
 public:
  std::vector<device::Unit> units() const override {
    int count = 0;
    cuda::check(driver().cuDeviceGetCount(&count), "count the GPUs");
    if (count == 0) {
      fail<DeviceError>("the NVIDIA driver finds no GPU");
    }
    // Each of these throws if its library is missing.
    nvrtc_version();
    blas_version();
    dnn_version();
    std::vector<device::Unit> units(count);
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      units[ordinal] = {std::to_string(ordinal), gpu_name(ordinal)};
    }
    return units;
  }

  void check(const device::Unit& unit) const override {
    probe_kernel(compute_capability(std::stoi(unit.suffix)));
  }

  std::vector<std::string> option_keys() const override { return {"tuned_shapes"}; }

  std::shared_ptr<device::Device> open(const device::DeviceConfig& config) const override {
    return open_with_route(config, std::nullopt);
  }
};

}  // namespace

const device::Backend& backend() {
  static const Backend instance;
  return instance;
}

std::shared_ptr<device::Device> open_with_route(const device::DeviceConfig& config,
                                                std::optional<std::size_t> route) {
  Gpu& gpu = Gpu::get(std::stoi(config.unit));
  const ContextScope scope(gpu.context());
  // Only a GPU that has been started shows whether its driver takes what NVRTC makes.
  load_code(gpu, probe_kernel(gpu.architecture().version));
  return std::make_shared<Device>(config, gpu, route);
}

}  // namespace offramp::cuda
