#pragma once

#include "formats/onnx/node.hpp"
#include "ir/loop_builder.hpp"

// Translating the graphs that nodes hold as attributes.

namespace offramp::onnx {

using ir::Captures;
using ir::Iteration;

/// The values of `names` where the node stands.
Wires values_named(Node& node, const Names& names);

/// Translates `graph` into the graph of `builder`, where `captured` holds the values of its
/// captures.
Wires call_graph(const Node& node, ir::Builder& builder, const GraphDef& graph,
                 const Wires& arguments, const Wires& captured);

/// The declared types of the graph's outputs.
ir::Types declared_results(const GraphDef& graph);

}  // namespace offramp::onnx
