#include "backends/openvino/workarounds.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <cmath>

#include "ir/builder.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/views.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::openvino {
namespace {

/// True where any element along `axes` is not `infinity`.
ir::ValueId any_but(ir::Builder& b, ir::ValueId x, double infinity, const std::vector<int>& axes) {
  const ir::ValueId is_infinite =
      b.cast(b.binary(ir::BinaryKind::Equal, x, infinity), DType::Float32);
  return b.binary(ir::BinaryKind::Less, b.add(ir::Reduce{ir::ReduceKind::Min, axes}, {is_infinite}),
                  1.0);
}

/// Its maxima start from the lowest finite number, and its minima from the highest.
void keep_infinite_extremes(ir::Graph& graph, ir::NodeId id) {
  const ir::Node& node = graph.node(id);
  const auto* reduce = node.op.as<ir::Reduce>();
  if (reduce == nullptr || !is_float(graph.type(node.output()).dtype) ||
      (reduce->kind != ir::ReduceKind::Max && reduce->kind != ir::ReduceKind::Min)) {
    return;
  }
  ir::Builder b(graph, node.sources);
  const double start = reduce->kind == ir::ReduceKind::Max ? -HUGE_VAL : HUGE_VAL;
  graph.replace_uses(node.output(), b.select(any_but(b, node.input(0), start, reduce->axes),
                                             b.add(*reduce, node.inputs),
                                             b.scalar(start, b.dtype(node.output()))));
}

/// Zeroing the results, rather than the weights, leaves the pattern that it fuses.
void zero_masked_results(ir::Graph& graph, ir::NodeId id) {
  const ir::Node& node = graph.node(id);
  const auto* attention = node.op.as<ir::Attention>();
  if (attention == nullptr || attention->zero_rows != ir::ZeroRows::Masked) {
    return;
  }
  ir::Builder b(graph, node.sources);
  ir::ValueId result = b.add(ir::Attention{attention->scale}, node.inputs);
  if (node.input(3) != ir::ValueId::None) {
    result =
        b.select(any_but(b, node.input(3), -HUGE_VAL, {3}), result, b.scalar(0, b.dtype(result)));
  }
  graph.replace_uses(node.output(), result);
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

/// The integers behind a value, through any views; `None` if it is not dequantised.
ir::ValueId stored_form(const ir::Graph& graph, ir::ValueId value) {
  while (graph.producer(value) != ir::NodeId::None) {
    const ir::Node& maker = graph.node(graph.producer(value));
    if (!ir::is_view(maker.op)) {
      return maker.op.is<ir::Dequantize>() ? maker.input(0) : ir::ValueId::None;
    }
    value = maker.input(0);
  }
  return ir::ValueId::None;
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
           if (!node.op.is<ir::Conv>() && !node.op.is<ir::ConvTranspose>() &&
               !node.op.is<ir::MatMul>()) {
             return false;
           }
           const ir::ValueId weights = stored_form(graph, node.input(1));
           return weights != ir::ValueId::None && !has_seven_bits(graph.constant(weights));
         });
}

ir::Graph adapted(ir::Graph graph) {
  for (const ir::NodeId id : graph.nodes()) {
    keep_infinite_extremes(graph, id);
    zero_masked_results(graph, id);
  }
  graph.compact();
  return graph;
}

}  // namespace offramp::openvino
