#include "formats/onnx/graph_reader.hpp"

#include "formats/onnx/file/node_order.hpp"
#include "formats/onnx/write/public_attributes.hpp"

namespace offramp {
onnx::PortDef declare_port(onnx::ModelFile& file, const std::string& name, const TensorType& type) {
  onnx::PortDef port{file.keep(name), {type.dtype}};
  for (const Dimension& size : type.shape) {
    const auto* open = std::get_if<std::string>(&size);
    port.type.shape.push_back(open != nullptr ? Dim::unknown() : std::get<std::int64_t>(size));
    port.axis_names.push_back(open != nullptr ? file.keep(*open) : onnx::Name());
  }
  return port;
}

onnx::NodeDef GraphReader::read_node(const Graph::Node& node, onnx::ModelFile& file) {
  onnx::NodeDef read;
  read.name = file.keep(node.name);
  std::tie(read.domain, read.op_type) = onnx::split_op_name(file.keep(node.op));
  read.inputs = keep_all(file, node.inputs);
  read.outputs = keep_all(file, node.outputs);
  read.attributes = onnx::from_public(file, node.attributes);
  return read;
}

std::shared_ptr<onnx::ModelFile> GraphReader::read(const Graph& graph) {
  if (graph.outputs_.empty()) {
    throw ModelError("it has no outputs; call add_output");
  }
  auto file = std::make_shared<onnx::ModelFile>();
  onnx::GraphDef& definition = file->graph;
  definition.name = "graph";
  file->opsets[{}] = graph.opset_;
  for (const Graph::Input& input : graph.inputs_) {
    definition.inputs.push_back(declare_port(*file, input.name, input.type));
  }
  for (const auto& [name, tensor] : graph.constants_) {
    definition.initializers.push_back({file->keep(name), tensor});
  }
  for (const Graph::Node& node : graph.nodes_) {
    definition.nodes.push_back(read_node(node, *file));
    file->opsets.emplace(definition.nodes.back().domain, 1);
  }
  for (const std::string& name : graph.outputs_) {
    definition.outputs.push_back({file->keep(name)});
  }
  onnx::order_nodes(definition);
  return file;
}

}  // namespace offramp
