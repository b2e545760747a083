#pragma once

#include <span>

#include "formats/onnx/model.hpp"
#include "offramp/custom_op.hpp"

namespace offramp::onnx {

class Node;
struct Outputs;

/// Null if none of `ops` is the node's.
const CustomOp* find_custom_op(std::span<const CustomOp> ops, const NodeDef& node);

/// `op` is one of the session's.
Outputs translate_custom_op(Node& node, const NodeDef& definition, const CustomOp& op);

}  // namespace offramp::onnx
