#pragma once

#include "formats/onnx/node.hpp"

namespace offramp::onnx {

/// Each integer along the last axis becomes `count` digits of its type, the least significant
/// first.
Wire to_digits(Node& node, Wire numbers, std::int64_t radix, std::int64_t count);

}  // namespace offramp::onnx
