#include "backends/webnn/backend.hpp"

#include <limits>

#include "backends/webnn/built_graph.hpp"
#include "backends/webnn/rules.hpp"
#include "support/ranges.hpp"

namespace offramp::webnn {
namespace {

constexpr const char* power_key = "power_preference";

const Translator& translator() {
  static const Rules rules = [] {
    Rules all;
    for (const Rules& family : {elementwise_rules(), layer_rules(), movement_rules()}) {
      all.insert(all.end(), family.begin(), family.end());
    }
    return all;
  }();
  static const Translator instance(
      rules, {.planar_windows = true, .plain_pools = true, .unpadded_averages = true},
      [](const graph_builder::Site&) {}, {});
  return instance;
}

std::string power_preference(const device::DeviceConfig& config) {
  constexpr auto names =
      std::to_array<std::string_view>({"default", "high-performance", "low-power"});
  std::string name = config.text(power_key, "default");
  if (!contains(names, name)) {
    fail<InputError>("option 'webnn.{}': expected one of {}, found '{}'", power_key, join(names),
                     name);
  }
  return name;
}

std::string describe(const Json& context) {
  return context["accelerated"] ? "the browser's WebNN" : "the browser's WebNN, on the CPU";
}

class Device final : public whole_graph::Device {
 public:
  Device(const device::DeviceConfig& config, const Json& context)
      : whole_graph::Device(config, {.description = describe(context),
                                     .integer_limit = std::numeric_limits<std::int32_t>::max()}),
        context_(context["id"]),
        limits_(context["limits"]) {}

  void check(const ir::Graph& graph, ir::NodeId node) const override {
    Target discarded(limits_);
    const ir::Graph alone = graph_builder::isolate(graph, node);
    translator().translate(alone, discarded);
    limits_.check_sizes(alone);
  }

  std::unique_ptr<whole_graph::Compiled> build(const ir::Graph& graph,
                                               bool /*is_only_shape*/) const override {
    limits_.check_sizes(graph);
    Target target(limits_);
    translator().translate(graph, target);
    return build_graph(graph, context_, target.recording());
  }

 private:
  /// It lives as long as the model's WebAssembly instance.
  int context_;
  SupportLimits limits_;
};

class Backend final : public device::Backend {
 public:
  std::vector<device::Unit> units() const override {
    const Json context = ask_browser("probe");
    return {{"0", describe(context), context["accelerated"]}};
  }

  std::vector<std::string> option_keys() const override {
    return {power_key, Device::Traits::kept_shapes_key};
  }

  std::shared_ptr<device::Device> open(const device::DeviceConfig& config) const override {
    return std::make_shared<Device>(
        config, ask_browser("open", {{"powerPreference", power_preference(config)}}));
  }
};

}  // namespace

const device::Backend& backend() {
  static const Backend instance;
  return instance;
}

}  // namespace offramp::webnn
