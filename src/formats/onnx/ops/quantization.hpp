#pragma once

#include "formats/onnx/node.hpp"

namespace offramp::onnx {

/// The Int32 sums of products of `a` and `b` less their zero points, which may be absent.
Wire integer_product(Wire a, Wire a_zero, Wire b, Wire b_zero);

}  // namespace offramp::onnx
