#pragma once

#include "formats/onnx/node.hpp"

namespace offramp::onnx {

/// Concatenates one or more parts. As in ONNX Runtime, a part that is empty along the axis may have
/// any other sizes.
Wire join_parts(Node& node, Wires parts, std::int64_t axis);

}  // namespace offramp::onnx
