#include "toolkits/gpu/shader/device.hpp"

#include <algorithm>
#include <utility>

#include "support/format.hpp"
#include "support/ranges.hpp"
#include "toolkits/gpu/host/device.hpp"
#include "toolkits/gpu/shader/lower.hpp"

namespace offramp::shader {
namespace {

class Device final : public gpu::Device {
 public:
  Device(const device::DeviceConfig& config, std::shared_ptr<Gpu> opened,
         const Capabilities& capabilities, std::optional<std::size_t> forced_route)
      : gpu::Device(config, *opened, opened->identity(), capabilities.is_hardware, forced_route),
        gpu_(std::move(opened)),
        capabilities_(capabilities),
        precision_(config.precision) {}

  std::string description() const override {
    const bool narrows = precision_ != Precision::Tf32 && capabilities_.shorts;
    return fmt::format("{}, {}", gpu_->model(), narrows ? precision_ : Precision::Fp32);
  }

  Properties properties() const override { return {.writes_caches_in_place = true}; }

  std::optional<std::string> refusal(const ir::Graph& graph, ir::NodeId node) const override {
    return shader::refusal(graph, graph.node(node), capabilities_);
  }

  /// Rough rates of any discrete GPU. A software driver is never chosen for its speed, so it keeps
  /// what it is given.
  std::optional<Costs> costs() const override {
    if (!capabilities_.is_hardware) {
      return std::nullopt;
    }
    return Costs{.flops_per_second = 5e10 * capabilities_.hardware.cores,
                 .transfer_bytes_per_second = 5e9,
                 .round_trip_seconds = 50e-6};
  }

 private:
  gpu::FusedGraph prepare(ir::Graph accepted) const override {
    return shader::prepare(std::move(accepted), precision_, capabilities_);
  }

  gpu::Plan lower(const gpu::FusedGraph& partition, const Bindings& bindings,
                  gpu::Constants& constants) const override {
    return shader::lower(partition, bindings, constants, capabilities_, &pool());
  }

  std::vector<gpu::CompiledSteps> build(std::span<Request> requests) const override {
    std::vector<std::shared_ptr<CompiledLaunch>> steps(requests.size());
    for (std::size_t i = 0; i < requests.size(); ++i) {
      steps[i] = std::make_shared<CompiledLaunch>();
      steps[i]->launch = std::any_cast<Launch>(std::move(requests[i].code));
      for (Launch& launch : std::exchange(steps[i]->launch.earlier, {})) {
        steps[i]->earlier.emplace_back().launch = std::move(launch);
      }
      if (steps[i]->launch.checks_data) {
        steps[i]->fault_site = gpu::fault_site(requests[i].step->name, requests[i].step->sources);
      }
    }
    const bool is_hurried = std::ranges::all_of(requests, &Request::is_hurried);
    std::vector<CompiledLaunch*> all;
    for (const auto& step : steps) {
      all.push_back(step.get());
      for (CompiledLaunch& earlier : step->earlier) {
        all.push_back(&earlier);
      }
    }
    const auto shaders =
        transformed<std::vector<const Shader*>>(all, [](auto* it) { return &it->launch.shader; });
    const auto find = [&](const Shader* shader) { return gpu_->find_pipeline(*shader); };
    const auto pipelines = is_hurried ? transformed<std::vector<const Pipeline*>>(shaders, find)
                                      : gpu_->pipelines(shaders);
    for (std::size_t i = 0; i < all.size(); ++i) {
      all[i]->pipeline = pipelines[i];
      std::string().swap(all[i]->launch.shader.body);
    }
    const auto fits = [](const CompiledLaunch& it) {
      return it.pipeline != nullptr && it.pipeline->fits;
    };
    return transformed<std::vector<gpu::CompiledSteps>>(steps, [&](const auto& step) {
      return gpu::CompiledSteps(fits(*step) && std::ranges::all_of(step->earlier, fits) ? 1 : 0,
                                step);
    });
  }

  std::string signature(const gpu::Route& route) const override {
    const auto launch = route.code<Launch>();
    return launch.shader.key() + bracketed(launch.scalars);
  }

  std::unique_ptr<gpu::Queue> create_queue() const override { return gpu_->create_queue(); }

  std::shared_ptr<Gpu> gpu_;
  Capabilities capabilities_;
  Precision precision_;
};

}  // namespace

std::shared_ptr<device::Device> Backend::open_with(const device::DeviceConfig& config,
                                                   const Overrides& overrides) const {
  const std::shared_ptr<Gpu> opened = gpu(std::stoul(config.unit));
  return std::make_shared<Device>(
      config, opened, overrides.capabilities.value_or(opened->capabilities()), overrides.route);
}

}  // namespace offramp::shader
