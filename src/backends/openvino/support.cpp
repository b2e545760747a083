#include "backends/openvino/support.hpp"

#include <algorithm>

#include "ir/ops/attention.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/resize.hpp"
#include "ir/ops/scatter.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/whole_graph/checks.hpp"

namespace offramp::openvino {
namespace {

using enum DType;
using whole_graph::require;

constexpr int max_rank = 8;
constexpr std::array computed_types = {Float32, Float16, Int64, Int32, Int8, UInt8, Bool};
constexpr std::array stored_types = {Float32, Float16, Int32, Int8, UInt8, Int4, UInt4};

constexpr auto ops = std::to_array<std::string_view>(
    {"Activation", "ArgReduce", "Attention",      "Binary",        "Broadcast",
     "Cast",       "Concat",    "Conv",           "ConvTranspose", "Cumulative",
     "Dequantize", "Gather",    "GatherElements", "GatherNd",      "GroupNorm",
     "Iota",       "MatMul",    "Norm",           "Pad",           "Pool",
     "Quantize",   "Reduce",    "Reshape",        "Resize",        "ScatterElements",
     "ScatterNd",  "Select",    "Slice",          "Softmax",       "Transpose",
     "Unary"});

void check_integers(const ir::Graph& graph, const ir::Node& node) {
  const DType result = graph.type(node.output()).dtype;
  const bool computes = node.op.is<ir::Binary>() || node.op.is<ir::Unary>() ||
                        node.op.is<ir::Reduce>() || node.op.is<ir::Cumulative>() ||
                        (node.op.is<ir::Cast>() && graph.type(node.input(0)).dtype != Bool);
  require(!is_byte(result) || !computes, "its 8-bit integers saturate, where ONNX's wrap");
  if (const auto* resize = node.op.as<ir::Resize>()) {
    require(is_float(result) || resize->mode == ir::ResizeMode::Nearest,
            "it rounds interpolated integers differently");
  }
}

void check_floats(const ir::Graph& graph, const ir::Node& node) {
  if (!is_float(graph.type(node.output()).dtype)) {
    return;
  }
  const auto* binary = node.op.as<ir::Binary>();
  require(binary == nullptr ||
              (binary->kind != ir::BinaryKind::Mod && binary->kind != ir::BinaryKind::Fmod),
          "its remainders of floats are wrong for large and infinite operands");
  if (const auto* attention = node.op.as<ir::Attention>()) {
    require(
        attention->zero_rows == ir::ZeroRows::None ||
            (attention->zero_rows == ir::ZeroRows::Masked && node.input(4) == ir::ValueId::None),
        "its softmax does not show which rows are NaN");
  }
  const auto* elements = node.op.as<ir::ScatterElements>();
  const auto* slices = node.op.as<ir::ScatterNd>();
  for (const ir::BinaryKind kind : {ir::BinaryKind::Min, ir::BinaryKind::Max}) {
    require((elements == nullptr || elements->combine != kind) &&
                (slices == nullptr || slices->combine != kind),
            "its scattered minima and maxima do not pass NaN on");
  }
}

void check_parameters(const ir::Graph& graph, const ir::Node& node) {
  const auto* pad = node.op.as<ir::Pad>();
  require(pad == nullptr || pad->mode != ir::PadMode::Wrap, "its padding cannot wrap around");
  if (pad != nullptr || node.op.is<ir::Quantize>()) {
    for (const ir::ValueId parameter : std::span(node.inputs).subspan(1)) {
      require(parameter == ir::ValueId::None || graph.constant(parameter) != nullptr,
              "it gets this right only with constant parameters");
    }
  }
  if (node.op.is<ir::Quantize>()) {
    require(std::ranges::all_of(to_doubles(*graph.constant(node.input(1))),
                                [](double scale) { return scale > 0; }),
            "it quantises only with positive scales");
  }
  if (const auto* gather = node.op.as<ir::GatherElements>()) {
    Dims shape = graph.type(node.input(0)).shape;
    shape[gather->axis] = graph.type(node.input(1)).shape[gather->axis];
    require(shape == graph.type(node.input(1)).shape, "it needs indices that span the other axes");
  }
}

}  // namespace

void check_support(const ir::Graph& graph, ir::NodeId id) {
  const ir::Node& node = graph.node(id);
  whole_graph::require_op_among(node, ops);
  whole_graph::require_types(
      graph, node, node.op.is<ir::Dequantize>() ? stored_types : computed_types, max_rank);
  check_integers(graph, node);
  check_floats(graph, node);
  check_parameters(graph, node);
  if (const std::optional<std::string> reason = onnx::export_refusal(graph, id, export_options)) {
    require(false, *reason);
  }
}

}  // namespace offramp::openvino
