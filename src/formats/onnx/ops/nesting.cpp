#include "formats/onnx/ops/nesting.hpp"

#include "formats/onnx/scope.hpp"

namespace offramp::onnx {

Wires values_named(Node& node, const Names& names) {
  Wires values;
  for (const Name name : names) {
    values.push_back(node.wire(node.scope().find(name)));
  }
  return values;
}

Wires call_graph(const Node& node, ir::Builder& builder, const GraphDef& graph,
                 const Wires& arguments, const Wires& captured) {
  Scope scope = node.scope().nested(builder.graph());
  scope.bind(graph.captures, ids_of(captured));
  return wires_of(builder, scope.call(graph, ids_of(arguments)));
}

ir::Types declared_results(const GraphDef& graph) {
  ir::Types types;
  for (const PortDef& output : graph.outputs) {
    types.push_back(output.type);
  }
  return types;
}

}  // namespace offramp::onnx
