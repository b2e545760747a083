#pragma once

#include "formats/onnx/write/node_writer.hpp"

namespace offramp::onnx {

/// If an Int32 product or convolution is of 8-bit values less one zero point each: the inputs of
/// MatMulInteger or ConvInteger.
std::optional<Names> byte_operands(const NodeWriter& w);

}  // namespace offramp::onnx
