#pragma once

#include "formats/onnx/write/export.hpp"

namespace offramp::openvino {

/// OpenVINO narrows Int64 to Int32, and some of its kernels go on to Float32.
constexpr double largest_exact_integer = 1 << 24;

/// Opset 21 has Gelu, and quantisation in blocks.
constexpr onnx::ExportOptions export_options = {.opset = 21, .tabulates_resize = true};

/// Throws an UnsupportedError if OpenVINO lacks the node, or would compute it differently.
void check_support(const ir::Graph& graph, ir::NodeId id);

}  // namespace offramp::openvino
