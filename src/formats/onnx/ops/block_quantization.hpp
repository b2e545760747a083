#pragma once

#include "formats/onnx/node.hpp"

namespace offramp::onnx {

/// The [rows, depth] weights that `bytes` hold at `bits` each, in blocks along the depth. `scales`
/// has one for each block, and so has `zeros`: packed likewise, or as floats, or else absent.
Wire block_weights(Node& node, Wire bytes, std::int64_t bits, const Dims& shape,
                   std::int64_t block_size, Wire scales, Wire zeros);

/// A float32 matrix, times the scale of each block of `height` by `width`.
Wire times_block_scales(Wire values, Wire scales, std::int64_t height, std::int64_t width);

}  // namespace offramp::onnx
