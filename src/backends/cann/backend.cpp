#include <algorithm>

#include "backends/cann/atc.hpp"
#include "backends/cann/offline_model.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/pool.hpp"
#include "support/fail.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"
#include "toolkits/whole_graph/cached_build.hpp"
#include "toolkits/whole_graph/checks.hpp"
#include "toolkits/whole_graph/fixed_graph.hpp"

namespace offramp::cann {
namespace {

using enum DType;
using whole_graph::require;

constexpr int max_rank = 8;
constexpr std::array dtypes = {Float32, Float16, Int64, Int32, Int8, UInt8, Bool};

/// Quantize and Dequantize are missing: atc takes int8 only in the form of the vendor's own tool.
constexpr auto ops = std::to_array<std::string_view>(
    {"Activation", "ArgReduce", "Attention",     "Binary",     "Broadcast", "Cast",
     "Concat",     "Conv",      "ConvTranspose", "Cumulative", "Gather",    "GatherElements",
     "GatherNd",   "GroupNorm", "Iota",          "MatMul",     "Norm",      "Pad",
     "Pool",       "Reduce",    "Reshape",       "Resize",     "Select",    "Slice",
     "Softmax",    "Transpose", "Unary"});

/// The limits of Conv2D and the pools in CANN's operator reference.
void check_window(const ir::Window& window) {
  const auto is_within = [](const Shape& sizes, std::int64_t limit) {
    return *std::ranges::max_element(sizes) <= limit;
  };
  require(is_within(window.kernel, 255) && is_within(window.dilations, 255),
          "its kernels and dilations go up to 255");
  require(is_within(window.strides, 63), "its strides go up to 63");
}

void check_layer(const ir::Graph& graph, const ir::Node& node) {
  const auto* conv = node.op.as<ir::Conv>();
  const auto* pool = node.op.as<ir::Pool>();
  if (conv != nullptr || pool != nullptr) {
    check_window(conv != nullptr ? conv->window : pool->window);
  }
  require(pool == nullptr || element_count(pool->window.kernel) <= 255,
          "its pooling windows hold up to 255 elements");
  const bool is_heavy = conv != nullptr || pool != nullptr || node.op.name() == "MatMul";
  require(!is_heavy || is_float(graph.type(node.output()).dtype), "it has this only for floats");
}

std::string chip_name() {
  const char* name = acl().aclrtGetSocName();
  if (name == nullptr) {
    fail_to("name the chip");
  }
  return name;
}

class Device final : public whole_graph::Device {
 public:
  Device(const device::DeviceConfig& config, std::unique_ptr<Atc> atc)
      : whole_graph::Device(config, {fmt::format("{}, {}", atc->chip(), atc->precision_mode()),
                                     atc->lowers_precision()}),
        atc_(std::move(atc)),
        context_(std::stoi(config.unit)) {}

  void check(const ir::Graph& graph, ir::NodeId id) const override {
    whole_graph::require_op_among(graph.node(id), ops);
    whole_graph::require_types(graph, graph.node(id), dtypes, max_rank);
    check_layer(graph, graph.node(id));
    if (const std::optional<std::string> reason = onnx::export_refusal(graph, id, export_options)) {
      require(false, *reason);
    }
  }

  std::unique_ptr<whole_graph::Compiled> build(const ir::Graph& graph,
                                               bool /*is_only_shape*/) const override {
    return whole_graph::load_or_compile(
        cache_, atc_->identity() + whole_graph::identity_of(graph),
        [&] { return atc_->compile(graph); },
        [&](std::string bytes) { return load_offline_model(context_, std::move(bytes), graph); });
  }

 private:
  std::unique_ptr<Atc> atc_;
  Context context_;
  device::DiskCache cache_{"cann"};
};

class Backend final : public device::Backend {
 public:
  std::vector<device::Unit> units() const override {
    std::uint32_t count = 0;
    cann::check(acl().aclrtGetDeviceCount(&count), "count the chips");
    if (count == 0) {
      fail<DeviceError>("CANN finds no Ascend chip");
    }
    std::vector<device::Unit> chips;
    chips.reserve(count);
    for (std::uint32_t chip = 0; chip < count; ++chip) {
      chips.push_back({std::to_string(chip), chip_name()});
    }
    return chips;
  }

  void check(const device::Unit& /*unit*/) const override { find_atc(); }

  std::vector<std::string> option_keys() const override {
    return {"compile_seconds", Device::Traits::kept_shapes_key, "precision_mode", "soc_version"};
  }

  std::shared_ptr<device::Device> open(const device::DeviceConfig& config) const override {
    return std::make_shared<Device>(config, std::make_unique<Atc>(config, chip_name()));
  }
};

}  // namespace
}  // namespace offramp::cann

OFFRAMP_BACKEND_MODULE(offramp::whole_graph::instance_of<offramp::cann::Backend>)
