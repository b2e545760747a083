#include <algorithm>

#include "backends/hiai/graph.hpp"
#include "backends/hiai/manager.hpp"
#include "support/fail.hpp"
#include "toolkits/whole_graph/cached_build.hpp"
#include "toolkits/whole_graph/fixed_graph.hpp"

// The namespace is not `hiai`, which is the DDK's.

namespace offramp::kirin {
namespace {

/// The first with the operators that graphs are built from.
constexpr std::string_view oldest_firmware = "100.300.010.011";

int frequency_of(const device::DeviceConfig& config) {
  constexpr auto names = std::to_array<std::string_view>({"low", "medium", "high", "extreme"});
  const std::string name = config.text("frequency", "high");
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) {
    fail<InputError>("option 'hiai.frequency': expected one of {}, found '{}'", join(names), name);
  }
  return static_cast<int>(found - names.begin()) + 1;
}

std::string describe(const Manager& manager) {
  if (manager.firmware() < oldest_firmware) {
    fail<DeviceError>("expected firmware {} or later, found {}", oldest_firmware,
                      manager.firmware());
  }
  return "Kirin NPU, firmware " + manager.firmware();
}

class Device final : public whole_graph::Device {
 public:
  Device(const device::DeviceConfig& config, std::unique_ptr<Manager> manager)
      : whole_graph::Device(config, {describe(*manager) + ", fp16", true}),
        manager_(std::move(manager)) {}

  void check(const ir::Graph& graph, ir::NodeId node) const override {
    check_support(graph, node, manager_->firmware());
  }

  std::unique_ptr<whole_graph::Compiled> build(const ir::Graph& graph,
                                               bool /*is_only_shape*/) const override {
    return whole_graph::load_or_compile(
        cache_, manager_->firmware() + whole_graph::identity_of(graph),
        [&] { return build_offline_model(graph, manager_->firmware()); },
        [&](std::string bytes) { return manager_->load(std::move(bytes), graph); });
  }

 private:
  std::unique_ptr<Manager> manager_;
  device::DiskCache cache_{"hiai"};
};

class Backend final : public device::Backend {
 public:
  std::vector<device::Unit> units() const override { return {{"0", describe(Manager(1))}}; }

  std::vector<std::string> option_keys() const override {
    return {"frequency", Device::Traits::kept_shapes_key};
  }

  std::shared_ptr<device::Device> open(const device::DeviceConfig& config) const override {
    if (config.precision != Precision::Fp16) {
      fail<DeviceError>("the NPU computes only in fp16; ask for that precision");
    }
    return std::make_shared<Device>(config, std::make_unique<Manager>(frequency_of(config)));
  }
};

}  // namespace
}  // namespace offramp::kirin

OFFRAMP_BACKEND_MODULE(offramp::whole_graph::instance_of<offramp::kirin::Backend>)
