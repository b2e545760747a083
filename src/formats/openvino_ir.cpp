#include "formats/openvino_ir.hpp"

#include <algorithm>

#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp::formats {

namespace {

ir::Graph with_outputs(const ir::Graph& graph, const std::vector<std::string>& names) {
  const auto inputs =
      transformed<ir::ValueIds>(graph.inputs(), [&](const ir::Port& input) { return input.value; });
  ir::ValueIds outputs;
  ir::Graph named = graph;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(graph.outputs(), name, &ir::Port::name);
    if (found == graph.outputs().end()) {
      fail<InputError>("the model has no output named '{}'", name);
    }
    named.set_name(outputs.emplace_back(found->value), name);
  }
  return extract(named, named.nodes(), inputs, outputs);
}

class OpenVinoDocument final : public Document {
 public:
  explicit OpenVinoDocument(ir::Graph graph) : graph_(std::move(graph)) {}

  std::vector<DeclaredPort> inputs() const override { return declare(graph_.inputs()); }
  std::vector<DeclaredPort> outputs() const override { return declare(graph_.outputs()); }

  ir::Graph import(const ImportOptions& options) const override {
    return options.outputs.empty() ? graph_ : with_outputs(graph_, options.outputs);
  }

  void require_core_ops() const override { refuse_to_look_into_openvino_ir(); }

  /// It shows no weights, so there are none to replace.
  DocumentPtr with_weights(const Replacements& /*replacements*/) const override {
    return openvino_ir_document(graph_);
  }

 private:
  std::vector<DeclaredPort> declare(const std::vector<ir::Port>& ports) const {
    return transformed<std::vector<DeclaredPort>>(ports, [&](const ir::Port& port) {
      return DeclaredPort{port.name, graph_.type(port.value)};
    });
  }

  ir::Graph graph_;
};

}  // namespace

bool is_openvino_ir(const ModelSource& source) {
  const auto* path = std::get_if<std::filesystem::path>(&source.content);
  return path != nullptr && path->extension() == ".xml";
}

void refuse_to_look_into_openvino_ir() {
  throw UnsupportedError("a model in OpenVINO's format can be run, but not looked into");
}

DocumentPtr openvino_ir_document(ir::Graph graph) {
  return std::make_shared<const OpenVinoDocument>(std::move(graph));
}

}  // namespace offramp::formats
