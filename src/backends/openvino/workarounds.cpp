#include "backends/openvino/workarounds.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/openvino/finite_nodes.hpp"
#include "backends/openvino/non_finite.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/softmax.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::openvino {
namespace {

using ir::ValueId;

/// The integers behind a value, through any views; `None` if it is not dequantised.
ir::ValueId stored_form(const ir::Graph& graph, ir::ValueId value) {
  if (graph.producer(value) == ir::NodeId::None) {
    return ir::ValueId::None;
  }
  const ir::Node& maker = graph.producing_node(value);
  if (maker.op.traits().is_view) {
    return stored_form(graph, maker.input(0));
  }
  return maker.op.is<ir::Dequantize>() ? maker.input(0) : ir::ValueId::None;
}

bool is_product(const ir::Op& op) {
  return op.is<ir::Conv>() || op.is<ir::ConvTranspose>() || op.is<ir::MatMul>();
}

/// It takes a parameter of zero to mean the default. HardSigmoid has the same fault, but that is
/// spelled out for NaN's sake unless it is sure to be finite.
ValueId without_parameters(ir::Builder& b, const ir::Activation& op, ValueId x) {
  const bool is_misread =
      op.kind == ir::ActivationKind::Selu || op.kind == ir::ActivationKind::HardSigmoid;
  return is_misread && (op.alpha == 0 || op.beta == 0) ? op.expand(b, {x}).front() : ValueId::None;
}

/// Some of its kernels give garbage for a window that lies wholly in the padding. The zeros are
/// joined on, because it would fold a Pad back into the convolution.
ValueId with_padding_as_data(ir::Builder& b, ir::Conv op, ir::ValueIds inputs) {
  bool is_wide = false;
  for (int axis = 0; axis < op.window.rank(); ++axis) {
    const Dim widest = max(op.window.pads_before[axis], op.window.pads_after[axis]);
    is_wide = is_wide || widest.value() >= op.window.extent(axis);
  }
  if (!is_wide) {
    return ValueId::None;
  }
  ValueId& x = inputs[0];
  for (int axis = 0; axis < op.window.rank(); ++axis) {
    ir::ValueIds parts = {x};
    for (Dims* side : {&op.window.pads_before, &op.window.pads_after}) {
      Shape shape = *constants_of(b.shape(x));
      shape[axis + 2] = std::exchange((*side)[axis], 0).value();
      if (shape[axis + 2] > 0) {
        parts.insert(side == &op.window.pads_before ? parts.begin() : parts.end(),
                     b.constant(Tensor(b.dtype(x), shape)));
      }
    }
    x = b.concat(parts, axis + 2);
  }
  x = fenced(b, x);
  return b.add(op, inputs);
}

/// A dilated window can step over all the data. Its average is then zero, not NaN.
ValueId with_empty_averages(ir::Builder& b, const ir::Pool& op, ValueId x) {
  if (op.kind != ir::PoolKind::Average || op.count_padding ||
      op.window.dilations == Shape(op.window.rank(), 1)) {
    return ValueId::None;
  }
  const ir::Pool sum{ir::PoolKind::Sum, op.window, op.ceil_mode};
  Dims plane = b.shape(x);
  plane[0] = plane[1] = 1;
  const ValueId counts = b.add(sum, {b.broadcast(b.scalar(1, b.dtype(x)), plane)});
  return b.binary(ir::BinaryKind::Div, b.add(sum, {x}), b.binary(ir::BinaryKind::Max, counts, 1.0));
}

/// The first element along each axis from `first_axis` on.
ValueId corner_of(ir::Builder& b, ValueId x, int first_axis) {
  for (int axis = first_axis; axis < b.rank(x); ++axis) {
    x = b.narrow(x, axis, 0, 1);
  }
  return x;
}

/// A norm magnifies the rounding error of its mean, unless the row is first brought near zero.
ValueId with_rows_shifted(ir::Builder& b, const ir::Node& node) {
  ir::ValueIds inputs = node.inputs;
  ValueId first = ValueId::None;
  if (const auto* norm = node.op.as<ir::Norm>(); norm != nullptr && norm->subtract_mean) {
    first = corner_of(b, inputs[0], norm->first_axis);
  } else if (const auto* grouped = node.op.as<ir::GroupNorm>()) {
    const ValueId of_channels = corner_of(b, inputs[0], 2);
    const Dims shape = b.shape(of_channels);
    const Dims groups = {shape[0], grouped->groups, floor_div(shape[1], grouped->groups)};
    first = b.reshape(b.broadcast(corner_of(b, b.reshape(of_channels, groups), 2), groups), shape);
  } else {
    return ValueId::None;
  }
  inputs[0] = b.binary(ir::BinaryKind::Sub, inputs[0], first);
  return b.add(node.op, inputs);
}

/// It moves a Dequantize past the ops that follow. On the integers, an average pads with the wrong
/// zero, Clip rounds its bounds, and a product goes wrong unless its data come straight from the
/// Dequantize.
bool is_wrong_on_integers(const ir::Graph& graph, const ir::Node& node, bool is_quantized) {
  const ValueId x = node.input(0);
  if (is_product(node.op)) {
    return stored_form(graph, node.input(1)) != ValueId::None &&
           stored_form(graph, x) == ValueId::None &&
           (is_quantized || graph.produced_by<ir::Concat>(x) != nullptr);
  }
  if (!is_quantized) {
    return false;
  }
  if (const auto* pool = node.op.as<ir::Pool>()) {
    const Dims none(pool->window.rank(), 0);
    return pool->kind != ir::PoolKind::Max &&
           (pool->ceil_mode || pool->window.pads_before != none || pool->window.pads_after != none);
  }
  const auto* activation = node.op.as<ir::Activation>();
  if (activation == nullptr || activation->kind != ir::ActivationKind::Clip) {
    return false;
  }
  return graph.produced_by<ir::Conv>(x) == nullptr && graph.produced_by<ir::MatMul>(x) == nullptr &&
         graph.produced_by<ir::Binary>(x) == nullptr;
}

/// `None` if OpenVINO computes the node's finite results rightly as it is.
ValueId spell_for_finite(ir::Builder& b, const ir::Node& node, bool is_quantized) {
  if (node.inputs.empty() || !is_float(b.dtype(node.output()))) {
    return ValueId::None;
  }
  ir::ValueIds inputs = node.inputs;
  if (is_wrong_on_integers(b.graph(), node, is_quantized)) {
    inputs[0] = fenced(b, inputs[0]);
  }
  ValueId result = ValueId::None;
  if (const auto* activation = node.op.as<ir::Activation>()) {
    result = without_parameters(b, *activation, inputs[0]);
  } else if (const auto* conv = node.op.as<ir::Conv>()) {
    result = with_padding_as_data(b, *conv, inputs);
  } else if (const auto* pool = node.op.as<ir::Pool>()) {
    result = with_empty_averages(b, *pool, inputs[0]);
  } else {
    result = with_rows_shifted(b, node);
  }
  return result == ValueId::None && inputs != node.inputs ? b.add(node.op, inputs) : result;
}

bool works_by_element(const ir::Op& op) {
  return op.is<ir::Unary>() || op.is<ir::Binary>() || op.is<ir::Select>() || op.is<ir::Cast>() ||
         op.is<ir::Activation>();
}

bool only_passes_on(const ir::Op& op) {
  return op.traits().is_view || op.is<ir::Quantize>() || op.is<ir::Dequantize>();
}

bool leads_to_elementwise(const ir::Graph& graph, ValueId value) {
  while (graph.uses(value).size() == 1) {
    const ir::Node& reader = graph.node(graph.uses(value).front());
    if (!only_passes_on(reader.op)) {
      return works_by_element(reader.op);
    }
    value = reader.output();
  }
  return false;
}

/// Its compiler fuses attention with the elementwise ops after it, and crashes if one of those has
/// a computed operand and several readers. `graph` is compact.
void fence_attention(ir::Graph& graph) {
  std::vector<bool> holds_weights(graph.value_count(), false);
  std::vector<ir::NodeId> ends;
  for (const ir::NodeId id : graph.nodes()) {
    const ir::Node& node = graph.node(id);
    const bool reads_weights = std::ranges::any_of(node.inputs, [&](ValueId input) {
      return input != ValueId::None && holds_weights[index(input)];
    });
    holds_weights[index(node.output())] =
        node.op.is<ir::Softmax>() ||
        (reads_weights && (only_passes_on(node.op) || works_by_element(node.op)));
    if ((node.op.is<ir::Attention>() || (reads_weights && node.op.is<ir::MatMul>())) &&
        leads_to_elementwise(graph, node.output())) {
      ends.push_back(id);
    }
  }
  for (const ir::NodeId id : ends) {
    const ir::Node& node = graph.node(id);
    ir::Builder b(graph, node.sources);
    graph.replace_uses(node.output(), fenced(b, b.add(node.op, node.inputs)));
  }
}

bool lacks_vnni() {
#ifdef __x86_64__
  std::array<unsigned, 4> first = {};
  std::array<unsigned, 4> second = {};
  __get_cpuid_count(7, 0, &first[0], &first[1], &first[2], &first[3]);
  __get_cpuid_count(7, 1, &second[0], &second[1], &second[2], &second[3]);
  return (first[2] & bit_AVX512VNNI) == 0 && (second[0] & bit_AVXVNNI) == 0;
#else
  return false;
#endif
}

bool has_seven_bits(const Tensor* weights) {
  return weights != nullptr && std::ranges::all_of(to_ints(*weights), [](std::int64_t value) {
           return std::abs(value) <= 64;
         });
}

}  // namespace

bool int8_may_saturate(const ir::Graph& graph) {
  return lacks_vnni() && std::ranges::any_of(graph.nodes(), [&](ir::NodeId id) {
           const ir::Node& node = graph.node(id);
           if (!is_product(node.op)) {
             return false;
           }
           const ir::ValueId weights = stored_form(graph, node.input(1));
           return weights != ir::ValueId::None && !has_seven_bits(graph.constant(weights));
         });
}

ir::Graph adapted(ir::Graph graph) {
  const std::vector<bool> is_finite = find_finite_nodes(graph);
  for (const ir::NodeId id : graph.nodes()) {
    const ir::Node& node = graph.node(id);
    ir::Builder b(graph, node.sources);
    ValueId result = is_finite[index(id)] ? ValueId::None : spell_for_non_finite(b, node);
    if (result == ValueId::None) {
      result = spell_for_finite(b, node, is_finite[index(id)]);
    }
    // A spelling that does nothing could not stand for an output of the graph.
    if (result != ValueId::None && result != node.input(0)) {
      graph.replace_uses(node.output(), result);
    }
  }
  graph.compact();
  fence_attention(graph);
  graph.compact();
  return graph;
}

}  // namespace offramp::openvino
