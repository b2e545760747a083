#pragma once

#include "formats/onnx/model.hpp"

namespace offramp::onnx {

/// Sorts the nodes topologically, keeping the file's order where it is valid, and works out what
/// each node reads and the graph captures. Throws a ModelError for a cycle or a name defined twice.
void order_nodes(GraphDef& graph);

}  // namespace offramp::onnx
