#include "formats/onnx/ops/nesting.hpp"

#include "formats/onnx/scope.hpp"
#include "support/ranges.hpp"

namespace offramp::onnx {

Wires values_named(Node& node, const Names& names) {
  return transformed<Wires>(names,
                            [&](const Name name) { return node.wire(node.scope().find(name)); });
}

Wires call_graph(const Node& node, ir::Builder& builder, const GraphDef& graph,
                 const Wires& arguments, const Wires& captured) {
  Scope scope = node.scope().nested(builder.graph());
  scope.bind(graph.captures, ids_of(captured));
  return wires_of(builder, scope.call(graph, ids_of(arguments)));
}

ir::Types declared_results(const GraphDef& graph) {
  return transformed<ir::Types>(graph.outputs, [&](const PortDef& output) { return output.type; });
}

}  // namespace offramp::onnx
