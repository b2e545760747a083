#include "backends/openvino/finite_nodes.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/ops/activation.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/resize.hpp"
#include "ir/ops/softmax.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::openvino {
namespace {

constexpr double unbounded = std::numeric_limits<double>::infinity();

double magnitude_of(const Tensor& constant) {
  double largest = 0;
  for (const double value : to_doubles(constant)) {
    largest = std::isnan(value) ? unbounded : std::max(largest, std::abs(value));
  }
  return largest;
}

/// The maximum of a window that misses the data is -inf.
bool meets_data_everywhere(const ir::Window& window) {
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (window.dilations[axis] > 1 ||
        max(window.pads_before[axis], window.pads_after[axis]).value() >= window.kernel[axis]) {
      return false;
    }
  }
  return true;
}

/// Generous: no sum here has more terms than one of the node's inputs has elements.
double result_magnitude(const ir::Graph& graph, const ir::Node& node,
                        std::span<const double> inputs) {
  const ir::Op& op = node.op;
  const double largest = std::ranges::max(inputs);
  const auto count = [&](int input) {
    return static_cast<double>(product(graph.type(node.input(input)).shape).value());
  };
  if (op.is<ir::Dequantize>()) {
    return std::ldexp(inputs[1], bit_width(graph.type(node.input(0)).dtype));
  }
  if (op.is<ir::Conv>() || op.is<ir::ConvTranspose>() || op.is<ir::MatMul>()) {
    return (inputs[0] * inputs[1] * count(1)) + largest;
  }
  if (const auto* binary = op.as<ir::Binary>()) {
    using enum ir::BinaryKind;
    const bool grows_freely =
        binary->kind == Div || binary->kind == Pow || binary->kind == Mod || binary->kind == Fmod;
    return grows_freely ? unbounded : (inputs[0] + 1) * (inputs[1] + 1);
  }
  if (const auto* activation = op.as<ir::Activation>()) {
    return (largest + 1) * (std::abs(activation->alpha) + 1) * (std::abs(activation->beta) + 1);
  }
  if (const auto* pool = op.as<ir::Pool>()) {
    return meets_data_everywhere(pool->window) ? largest * count(0) : unbounded;
  }
  if (const auto* reduce = op.as<ir::Reduce>()) {
    // Maxima and minima are always spelled out: it rounds one that a Quantize follows directly.
    const bool adds = reduce->kind == ir::ReduceKind::Sum || reduce->kind == ir::ReduceKind::Mean;
    return adds ? largest * count(0) : unbounded;
  }
  if (const auto* resize = op.as<ir::Resize>()) {
    return resize->mode == ir::ResizeMode::Cubic ? unbounded
                                                 : largest + std::abs(resize->extrapolation);
  }
  if (op.is<ir::Softmax>()) {
    return (2 * largest) + count(0);
  }
  const bool moves =
      op.traits().is_view || op.is<ir::Concat>() || op.is<ir::Pad>() || op.is<ir::Gather>();
  return moves ? largest : unbounded;
}

}  // namespace

std::vector<bool> find_finite_nodes(const ir::Graph& graph) {
  std::vector<bool> found(graph.node_count(), false);
  std::vector<double> magnitudes(graph.value_count(), unbounded);
  const auto is_float_value = [&](ir::ValueId value) {
    return value != ir::ValueId::None && is_float(graph.type(value).dtype);
  };
  const auto is_bounded = [&](ir::ValueId value) {
    return !is_float_value(value) || graph.constant(value) != nullptr ||
           magnitudes[index(value)] < unbounded;
  };
  for (const ir::NodeId id : graph.nodes()) {
    const ir::Node& node = graph.node(id);
    const bool follows_dequantize =
        node.op.is<ir::Dequantize>() || std::ranges::any_of(node.inputs, [&](ir::ValueId input) {
          return is_float_value(input) && graph.constant(input) == nullptr;
        });
    if (!is_float_value(node.output()) || !follows_dequantize ||
        !std::ranges::all_of(node.inputs, is_bounded)) {
      continue;
    }
    std::vector<double> inputs(node.inputs.size(), 0);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (const ir::ValueId input = node.inputs[i]; is_float_value(input)) {
        const Tensor* constant = graph.constant(input);
        inputs[i] = constant != nullptr ? magnitude_of(*constant) : magnitudes[index(input)];
      }
    }
    // OpenVINO computes 16-bit values in float32 too.
    if (const double magnitude = result_magnitude(graph, node, inputs);
        magnitude < std::numeric_limits<float>::max()) {
      magnitudes[index(node.output())] = magnitude;
      found[index(id)] = true;
    }
  }
  return found;
}

}  // namespace offramp::openvino
