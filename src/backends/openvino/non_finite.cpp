#include "backends/openvino/non_finite.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/ops/activation.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/resize.hpp"
#include "ir/ops/softmax.hpp"
#include "support/ranges.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::openvino {
namespace {

using ir::BinaryKind;
using ir::Builder;
using ir::Node;
using ir::ReduceKind;
using ir::UnaryKind;
using ir::ValueId;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// OpenVINO fuses a comparison with its neighbours, which it does not do for IsNaN.
ValueId is_number(Builder& b, ValueId x) {
  return b.binary(BinaryKind::Equal, x, x);
}

ValueId exceeds(Builder& b, ValueId x, double limit) {
  return b.binary(BinaryKind::Less, b.scalar(limit, b.dtype(x)), x);
}

ValueId filled_where(Builder& b, ValueId condition, double value, ValueId otherwise) {
  return b.select(condition, b.scalar(value, b.dtype(otherwise)), otherwise);
}

/// `result`, or NaN where `x` is.
ValueId with_nan_of(Builder& b, ValueId x, ValueId result) {
  return b.select(is_number(b, x), result, x);
}

/// Whether `condition` holds for every element along `axes`.
ValueId holds_along(Builder& b, ValueId condition, const std::vector<int>& axes) {
  return exceeds(b, b.add(ir::Reduce{ReduceKind::Min, axes}, {b.cast(condition, DType::Float32)}),
                 0);
}

template <class Test>
bool is_constant_with(const Builder& b, ValueId value, Test test) {
  const Tensor* constant = b.graph().constant(value);
  return constant != nullptr && std::ranges::any_of(to_doubles(*constant), test);
}

/// A slope of zero would become a Relu.
ValueId sloped_below_zero(Builder& b, ValueId x, ValueId slope) {
  return b.select(b.binary(BinaryKind::Less, x, 0.0), b.binary(BinaryKind::Mul, x, slope), x);
}

ValueId careful_activation(Builder& b, const ir::Activation& op, ValueId x) {
  using enum ir::ActivationKind;
  switch (op.kind) {
    case Relu: return filled_where(b, b.binary(BinaryKind::LessEqual, x, 0.0), 0, x);
    case Clip:
    case Celu: return with_nan_of(b, x, b.add(op, {x}));
    case HardSigmoid: {
      const ValueId line =
          b.binary(BinaryKind::Add, b.binary(BinaryKind::Mul, x, op.alpha), op.beta);
      return with_nan_of(b, line, b.add(ir::Activation{Clip, 0, 1}, {line}));
    }
    case ThresholdedRelu: return op.expand(b, {x}).front();
    case LeakyRelu:
      return op.alpha == 0 ? sloped_below_zero(b, x, b.scalar(0, b.dtype(x))) : ValueId::None;
    // From there on it is the identity in float32.
    case Gelu: return b.select(exceeds(b, x, 10), x, b.add(op, {x}));
    default: return ValueId::None;
  }
}

/// Its own Exp also overflows a little early.
ValueId careful_exp(Builder& b, ValueId x) {
  const ValueId root = b.unary(UnaryKind::Exp, b.binary(BinaryKind::Mul, x, 0.5));
  return with_nan_of(b, x, b.binary(BinaryKind::Mul, root, root));
}

/// It multiplies by the reciprocal, which a denormal does not have.
ValueId careful_quotient(Builder& b, ValueId x, ValueId divisor) {
  constexpr double tiny = std::numeric_limits<float>::min();
  const bool is_constant = b.graph().constant(divisor) != nullptr;
  if (b.dtype(x) != DType::Float32 ||
      (is_constant &&
       !is_constant_with(b, divisor, [](double value) { return std::abs(value) < tiny; }))) {
    return ValueId::None;
  }
  const ValueId factor =
      filled_where(b, b.binary(BinaryKind::Less, b.unary(UnaryKind::Abs, divisor), tiny), 1 << 24,
                   b.scalar(1, DType::Float32));
  const ValueId scaled = b.binary(BinaryKind::Mul, x, factor);
  return b.binary(BinaryKind::Div, is_constant ? fenced(b, scaled) : scaled,
                  b.binary(BinaryKind::Mul, divisor, factor));
}

ValueId careful_binary(Builder& b, const ir::Binary& op, ValueId x, ValueId y) {
  const auto is_infinite = [](double value) { return std::isinf(value); };
  switch (op.kind) {
    case BinaryKind::Min:
    case BinaryKind::Max: return with_nan_of(b, x, with_nan_of(b, y, b.add(op, {x, y})));
    case BinaryKind::Div: return careful_quotient(b, x, y);
    case BinaryKind::Mul:
      // An infinite factor must not be folded into the terms of a sum.
      if (is_constant_with(b, x, is_infinite)) {
        std::swap(x, y);
      }
      return is_constant_with(b, y, is_infinite) ? b.add(op, {fenced(b, x), y}) : ValueId::None;
    case BinaryKind::PRelu:
      return is_constant_with(b, y, [](double slope) { return slope == 0; })
                 ? sloped_below_zero(b, x, y)
                 : ValueId::None;
    case BinaryKind::Pow: {
      // It takes a square root, which differs at -inf and -0.
      if (!is_constant_with(b, y, [](double power) { return std::abs(power) == 0.5; }) ||
          b.graph().constant(y)->size() != 1) {
        return ValueId::None;
      }
      const ValueId base = filled_where(b, b.binary(BinaryKind::Equal, x, -infinity), infinity, x);
      return b.add(op, {filled_where(b, b.binary(BinaryKind::Equal, x, 0.0), 0, base), y});
    }
    default: return ValueId::None;
  }
}

ValueId careful_cast(Builder& b, const ir::Cast& op, ValueId x) {
  if (op.to == DType::Bool) {
    return b.unary(UnaryKind::Not, b.binary(BinaryKind::Equal, x, 0.0));
  }
  if (op.to != DType::Float16) {
    return ValueId::None;
  }
  // Inside a graph it keeps such a value in float32, where it would not overflow.
  constexpr double least_to_overflow = 65520;
  const ValueId high = b.binary(BinaryKind::LessEqual, b.scalar(least_to_overflow, b.dtype(x)), x);
  const ValueId low = b.binary(BinaryKind::LessEqual, x, -least_to_overflow);
  return b.add(op, {filled_where(b, low, -infinity, filled_where(b, high, infinity, x))});
}

/// Its maxima and minima skip NaN, and start from a finite number where ONNX's start from `start`.
/// So `maximum`, which takes the same elements as `op`, runs on a rank for each element too.
ValueId careful_extreme(Builder& b, const ir::Op& op, const ir::Op& maximum, ValueId x,
                        double start) {
  const auto rank = [&](double value) { return b.scalar(value, DType::Float32); };
  const ValueId of_numbers = b.select(b.binary(BinaryKind::Equal, x, start), rank(0), rank(1));
  const ValueId highest = b.add(maximum, {b.select(is_number(b, x), of_numbers, rank(2))});
  return filled_where(
      b, exceeds(b, highest, 1), not_a_number,
      filled_where(b, b.binary(BinaryKind::Less, highest, 1.0), start, b.add(op, {x})));
}

ValueId careful_position(Builder& b, const ir::ArgReduce& op, ValueId x) {
  const ValueId numbers = is_number(b, x);
  const ValueId of_nan =
      b.add(ir::ArgReduce{ReduceKind::Min, op.axis, op.last}, {b.cast(numbers, DType::Float32)});
  return b.select(holds_along(b, numbers, {op.axis}), b.add(op, {x}), of_nan);
}

/// Of a row with NaN or +inf, it spoils only those elements. A product spreads them over the row.
ValueId careful_softmax(Builder& b, const ir::Softmax& op, const Node& node) {
  const ir::Graph& graph = b.graph();
  const ValueId x = node.input(0);
  if (!op.log && op.axis == b.rank(x) - 1 && graph.has_single_use(node.output())) {
    const Node& reader = graph.node(graph.uses(node.output()).front());
    if (reader.op.is<ir::MatMul>() && reader.input(0) == node.output()) {
      return ValueId::None;
    }
  }
  return b.select(holds_along(b, b.binary(BinaryKind::Less, x, infinity), {op.axis}),
                  b.add(op, {x}), b.scalar(not_a_number, b.dtype(x)));
}

/// Zeroing the results, rather than the weights, leaves the pattern that it fuses.
ValueId zero_masked_results(Builder& b, const ir::Attention& op, const Node& node) {
  const ValueId result = b.add(ir::Attention{op.scale}, node.inputs);
  if (node.input(3) == ValueId::None) {
    return result;
  }
  // A masked row is zero only if all that it reads is finite.
  const auto sum = [&](int input, std::vector<int> axes) {
    return repeat_heads(b, b.add(ir::Reduce{ReduceKind::Sum, std::move(axes)}, {node.input(input)}),
                        b.shape(result)[1]);
  };
  const ValueId total = b.binary(
      BinaryKind::Add, b.binary(BinaryKind::Add, sum(0, {3}), sum(1, {2, 3})), sum(2, {2}));
  return b.select(holds_along(b, b.binary(BinaryKind::Equal, node.input(3), -infinity), {3}),
                  b.binary(BinaryKind::Sub, total, total), result);
}

/// A sample whose weight is zero does not count, whatever its value.
ValueId resample_axis(Builder& b, const ir::Resize& op, ValueId x, int axis) {
  const std::int64_t size = op.sizes[axis].value();
  const ir::ResizeTaps taps = op.taps(axis, b.shape(x)[axis].value(), size);
  if (taps.width == 1) {
    return x;
  }
  Shape along(b.rank(x) - axis, 1);
  along[0] = size;
  ValueId total = ValueId::None;
  for (std::int64_t tap = 0; tap < taps.width; ++tap) {
    Shape indices;
    std::vector<double> weights;
    std::vector<bool> idle;
    for (std::int64_t at = tap; at < size * taps.width; at += taps.width) {
      indices.push_back(taps.indices[at]);
      weights.push_back(taps.weights[at]);
      idle.push_back(taps.weights[at] == 0);
    }
    ValueId samples = b.add(ir::Gather{axis}, {x, b.constant(Tensor::of({size}, indices))});
    if (contains(weights, 0)) {
      samples = filled_where(b, b.constant(Tensor::of(along, idle)), 0, samples);
    }
    const ValueId term =
        b.binary(BinaryKind::Mul, samples, b.constant(from_doubles(b.dtype(x), along, weights)));
    total = tap == 0 ? term : b.binary(BinaryKind::Add, total, term);
  }
  return total;
}

ValueId careful_resize(Builder& b, const ir::Resize& op, ValueId x) {
  const Dims shape = b.shape(x);
  for (int axis = b.rank(x); axis-- > 0;) {
    x = resample_axis(b, op, x, axis);
  }
  for (int axis = 0; axis < b.rank(x); ++axis) {
    Shape along(b.rank(x) - axis, 1);
    along[0] = op.sizes[axis].value();
    const std::vector<bool> outside = op.taps(axis, shape[axis].value(), along[0]).outside;
    if (contains(outside, true)) {
      x = filled_where(b, b.constant(Tensor::of(along, outside)), op.extrapolation, x);
    }
  }
  return x;
}

}  // namespace

ValueId spell_for_non_finite(Builder& b, const Node& node) {
  const ir::Op& op = node.op;
  const ValueId x = node.input(0);
  if (x == ValueId::None || !is_float(b.dtype(x))) {
    return ValueId::None;
  }
  if (const auto* activation = op.as<ir::Activation>()) {
    return careful_activation(b, *activation, x);
  }
  if (const auto* unary = op.as<ir::Unary>(); unary != nullptr && unary->kind == UnaryKind::Exp) {
    return careful_exp(b, x);
  }
  if (const auto* unary = op.as<ir::Unary>(); unary != nullptr && unary->kind == UnaryKind::IsNan) {
    // On some processors, a Where after its own IsNaN gives zeros for the value that was tested.
    return b.unary(UnaryKind::Not, is_number(b, x));
  }
  if (const auto* binary = op.as<ir::Binary>()) {
    return careful_binary(b, *binary, x, node.input(1));
  }
  if (const auto* cast = op.as<ir::Cast>()) {
    return careful_cast(b, *cast, x);
  }
  if (const auto* reduce = op.as<ir::Reduce>();
      reduce != nullptr && (reduce->kind == ReduceKind::Max || reduce->kind == ReduceKind::Min)) {
    return careful_extreme(b, op, ir::Reduce{ReduceKind::Max, reduce->axes}, x,
                           reduce->kind == ReduceKind::Max ? -infinity : infinity);
  }
  if (const auto* pool = op.as<ir::Pool>(); pool != nullptr && pool->kind == ir::PoolKind::Max) {
    return careful_extreme(b, op, op, x, -infinity);
  }
  if (const auto* position = op.as<ir::ArgReduce>()) {
    return careful_position(b, *position, x);
  }
  if (const auto* softmax = op.as<ir::Softmax>()) {
    return careful_softmax(b, *softmax, node);
  }
  if (const auto* resize = op.as<ir::Resize>();
      resize != nullptr && resize->mode != ir::ResizeMode::Nearest) {
    return careful_resize(b, *resize, x);
  }
  const auto* attention = op.as<ir::Attention>();
  return attention != nullptr && attention->zero_rows == ir::ZeroRows::Masked
             ? zero_masked_results(b, *attention, node)
             : ValueId::None;
}

ValueId fenced(Builder& b, ValueId x) {
  return b.select(is_number(b, x), x, b.scalar(not_a_number, b.dtype(x)));
}

}  // namespace offramp::openvino
