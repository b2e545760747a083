#include "formats/onnx/excerpt.hpp"

#include "formats/cut_behind.hpp"
#include "formats/onnx/document.hpp"
#include "formats/onnx/file/node_order.hpp"
#include "formats/onnx/graph_reader.hpp"
#include "formats/onnx/write/write.hpp"
#include "support/ranges.hpp"

namespace offramp::onnx {
namespace {

PortDef port_for(ModelFile& file, Name name, const Tensor& tensor) {
  return declare_port(file, std::string(name),
                      {tensor.dtype(), {tensor.shape().begin(), tensor.shape().end()}});
}

}  // namespace

std::optional<formats::Excerpt> take_excerpt(const ModelFile& whole, const std::string& output,
                                             int depth, const NamedValues& values) {
  const auto inputs = transformed<Names>(whole.graph.inputs, &PortDef::name);
  auto [nodes, wanted, cut, varying] =
      formats::cut_behind(whole.graph.nodes, inputs, values, output, depth);
  auto file =
      std::make_shared<ModelFile>(ModelFile{whole.bytes, {}, whole.opsets, whole.functions});
  GraphDef& graph = file->graph;
  graph.name = "reproducer";

  graph.nodes = transformed<std::vector<NodeDef>>(nodes, [](const NodeDef* node) { return *node; });

  formats::Excerpt excerpt{as_document(file), {}, cut.empty(), [file] { return to_bytes(*file); }};
  for (const Initializer& initializer : whole.graph.initializers) {
    if (!varying.contains(initializer.name) && wanted.erase(initializer.name) > 0) {
      graph.initializers.push_back(initializer);
    }
  }
  for (const Name name : wanted) {
    const Value& value = values.at(name);
    if (!value.is_tensor()) {
      return std::nullopt;
    }
    if (cut.contains(name) && formats::looks_like_a_shape(value.tensor(), DType::Int64)) {
      graph.initializers.push_back({name, value.tensor()});
    } else {
      graph.inputs.push_back(port_for(*file, name, value.tensor()));
      excerpt.inputs.set(std::string(name), value);
    }
  }
  if (!values.at(output).is_tensor()) {
    return std::nullopt;
  }
  graph.outputs.push_back(port_for(*file, output, values.at(output).tensor()));
  order_nodes(graph);
  return excerpt;
}

}  // namespace offramp::onnx
