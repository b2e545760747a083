#include "backends/cuda/execution/device.hpp"

#include "backends/cuda/execution/launches.hpp"
#include "backends/cuda/execution/queue.hpp"
#include "backends/cuda/lowering/lower.hpp"
#include "backends/cuda/nvidia/nvrtc.hpp"
#include "support/fail.hpp"
#include "support/hash.hpp"
#include "support/ranges.hpp"
#include "toolkits/gpu/host/device.hpp"

namespace offramp::cuda {
namespace {

std::string describe_machine(const Gpu& gpu) {
  return fmt::format("{} {} driver {} cuBLASLt {} cuDNN {} {}", gpu.model(),
                     gpu.architecture().multiprocessors, driver().version, blas_version(),
                     dnn_version(),
                     fingerprint(compiler_signature(gpu.architecture().version)).low);
}

class Device final : public gpu::Device {
 public:
  Device(const device::DeviceConfig& config, Gpu& gpu, std::optional<std::size_t> forced_route)
      : gpu::Device(config, gpu, describe_machine(gpu), true, forced_route),
        gpu_(&gpu),
        settings_{gpu.architecture(), config.precision},
        dnn_(gpu.context(), CU_STREAM_PER_THREAD),
        modules_(gpu) {}

  std::string description() const override {
    return fmt::format("{}, {}", gpu_->model(), settings_.precision);
  }

  Properties properties() const override { return {.writes_caches_in_place = true}; }

  std::optional<std::string> refusal(const ir::Graph& graph, ir::NodeId node) const override {
    return cuda::refusal(graph, graph.node(node), settings_);
  }

  /// A multiprocessor sustains about 100 GFLOP/s on ordinary float32 layers. Transfers are bound by
  /// the CPU's copy into pinned memory.
  std::optional<Costs> costs() const override {
    return Costs{.flops_per_second = 1e11 * settings_.architecture.multiprocessors,
                 .transfer_bytes_per_second = 1e10,
                 .round_trip_seconds = 25e-6};
  }

 private:
  gpu::FusedGraph prepare(ir::Graph accepted) const override {
    return cuda::prepare(std::move(accepted), settings_);
  }

  gpu::Plan lower(const gpu::FusedGraph& partition, const Bindings& bindings,
                  gpu::Constants& constants) const override {
    return cuda::lower(partition, bindings, constants, settings_, &pool());
  }

  /// From several threads at once, and without a queue's pinned memory.
  void upload(gpu::Constants& constants) const override {
    constants.flush([&](const Tensor& from, device::Region to) { gpu_->write(from, to); });
  }

  std::vector<gpu::CompiledSteps> build(std::span<Request> requests) const override {
    const ContextScope scope(gpu_->context());
    auto built = transformed<std::vector<gpu::CompiledSteps>>(requests, [&](Request& request) {
      return Launches::prepare(request, *gpu_, modules_, dnn_);
    });
    modules_.build();
    for (gpu::CompiledSteps& algorithms : built) {
      std::erase_if(algorithms, [](const auto& it) { return !static_cast<Launches&>(*it).fits(); });
    }
    return built;
  }

  std::string signature(const Route& route) const override {
    std::string text;
    for (const Call& call : route.code<Calls>()) {
      text += cuda::signature(call);
    }
    return text;
  }

  std::unique_ptr<gpu::Queue> create_queue() const override { return cuda::create_queue(*gpu_); }

  const Gpu* gpu_;
  Settings settings_;
  /// Plans calls, and launches none.
  mutable DnnHandle dnn_;
  mutable Modules modules_;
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
