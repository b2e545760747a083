#pragma once

#include "formats/onnx/node.hpp"
#include "ir/ops/window.hpp"

namespace offramp::onnx {

enum class AutoPad : std::uint8_t { Explicit, Valid, SameUpper, SameLower };

AutoPad auto_pad_of(const Node& node);

/// The window that a node's attributes state, with `auto_pad` not yet applied.
ir::Window stated_window(const Node& node, const Shape& kernel, int spatial_rank);
/// The window of a convolution or a pool over `x`.
ir::Window window_over(const Node& node, Wire x, const Shape& kernel);
/// The spatial sizes of a convolution's weights.
Shape kernel_of(const Node& node, Wire weights);

/// ONNX's Conv with the node's attributes; the bias may be absent.
Wire convolve(const Node& node, Wire x, Wire weights, Wire bias);

}  // namespace offramp::onnx
