#include "backends/openvino/ir_model.hpp"
#include "backends/openvino/requests.hpp"
#include "backends/openvino/support.hpp"
#include "backends/openvino/workarounds.hpp"
#include "formats/onnx/write/encode.hpp"
#include "formats/onnx/write/write.hpp"
#include "platform/work_folder.hpp"
#include "toolkits/whole_graph/fixed_graph.hpp"

namespace offramp::openvino {
namespace {

class Device final : public whole_graph::Device {
 public:
  Device(const device::DeviceConfig& config, std::shared_ptr<const Core> core)
      : whole_graph::Device(config,
                            {core->description(), core->lowers_precision(), largest_exact_integer}),
        core_(std::move(core)) {}

  const std::shared_ptr<const Core>& core() const { return core_; }

  void check(const ir::Graph& graph, ir::NodeId node) const override {
    if (!graph.node(node).op.is<IrModel>()) {
      check_support(graph, node);
    }
  }

  std::unique_ptr<whole_graph::Compiled> build(const ir::Graph& graph,
                                               bool is_only_shape) const override {
    if (graph.node(graph.nodes().front()).op.is<IrModel>()) {
      return build_ir_model(*core_, graph);
    }
    // For the CPU, an entry is little more than the weights again, and there would be one per
    // shape.
    const bool is_worth_keeping = is_only_shape || !core_->is_cpu();
    std::optional<WorkFolder> folder;
    const ir::Graph given = adapted(graph);
    CompiledModel model = core_->compile(
        is_worth_keeping ? whole_graph::identity_of(given) : "",
        [&] { return convert(given, folder); }, core_->is_cpu() && int8_may_saturate(graph));
    const auto bind = [&](const std::vector<ir::Port>& ports, auto port_named) {
      std::vector<Binding> bindings;
      bindings.reserve(ports.size());
      for (const ir::Port& port : ports) {
        bindings.push_back({make<ov_output_const_port_t, device::CompileError>(
                                "find a port", port_named, model.handle.get(), port.name.c_str()),
                            graph.type(port.value)});
      }
      return bindings;
    };
    std::vector<Binding> inputs = bind(graph.inputs(), api().ov_compiled_model_input_by_name);
    std::vector<Binding> outputs = bind(graph.outputs(), api().ov_compiled_model_output_by_name);
    return make_requests(*core_, std::move(model), std::move(inputs), std::move(outputs));
  }

 private:
  /// A graph too large for one message goes through `folder`.
  Owned<ov_model_t> convert(const ir::Graph& graph, std::optional<WorkFolder>& folder) const {
    const onnx::ModelFile file = onnx::export_graph(graph, export_options);
    if (onnx::weight_bytes(file) < onnx::max_message_bytes / 2) {
      return core_->parse(onnx::to_bytes(file));
    }
    const std::filesystem::path path = folder.emplace().path() / "partition.onnx";
    onnx::write_model(file, path, 0);
    return core_->read(path);
  }

  std::shared_ptr<const Core> core_;
};

class Backend final : public device::Backend {
 public:
  std::vector<device::Unit> units() const override {
    static const std::vector<device::Unit> found = find_units();
    return found;
  }

  std::vector<std::string> option_keys() const override {
    return {"cache", "dump", "extensions", "hint", Device::Traits::kept_shapes_key};
  }

  std::shared_ptr<device::Device> open(const device::DeviceConfig& config) const override {
    return std::make_shared<Device>(config, std::make_shared<const Core>(config));
  }

  ir::Graph read_own_format(const device::Device& device, const std::string& path,
                            const std::map<std::string, Shape>& shapes) const override {
    return read_ir_model(static_cast<const Device&>(device).core(), path, shapes);
  }
};

}  // namespace
}  // namespace offramp::openvino

OFFRAMP_BACKEND_MODULE(offramp::whole_graph::instance_of<offramp::openvino::Backend>)
