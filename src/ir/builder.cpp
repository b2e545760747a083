#include "ir/builder.hpp"

#include "ir/fold.hpp"
#include "ir/inference.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/sizes.hpp"
#include "ir/ops/views.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::ir {
namespace {

/// Enough for shapes, paddings and per-channel vectors. Larger results wait for the folding pass.
constexpr std::int64_t max_eager_elements = 4096;

void require(Graph& graph, const Sources& sources, Guard guard) {
  const std::string subject = sources.empty()
                                  ? guard.subject
                                  : fmt::format("{}: {}", describe(sources.front()), guard.subject);
  Inference inference({});
  if (guard.relation == Guard::Relation::Equal) {
    inference.require_equal(guard.found, guard.expected, subject);
  } else {
    inference.require_at_least(guard.found, guard.expected, subject);
  }
  for (Guard& undecided : inference.guards()) {
    graph.add_guard(std::move(undecided));
  }
}

}  // namespace

ValueIds Builder::add_multi(Op op, ValueIds inputs) {
  const NodeId id = graph_->add_node(std::move(op), std::move(inputs), sources());
  const Node& node = graph_->node(id);

  // A view of a constant is free at any size.
  const std::int64_t limit = node.op.traits().is_view && !node.op.is<Broadcast>()
                                 ? std::numeric_limits<std::int64_t>::max()
                                 : max_eager_elements;
  ValueIds results;
  if (auto tensors = fold_constants(*graph_, id, limit)) {
    for (Tensor& tensor : *tensors) {
      results.push_back(constant(std::move(tensor)));
    }
  } else if (std::optional<Dims> elements = fold_symbols(*graph_, id)) {
    const Type& result = type(node.output());
    results = {add(DimValues{result.dtype, *constants_of(result.shape), std::move(*elements)}, {})};
  } else {
    return node.outputs;
  }
  // The inputs may be used again, so only this node goes.
  graph_->remove_node(id);
  return results;
}

ValueId Builder::add(Op op, ValueIds inputs) {
  return add_multi(std::move(op), std::move(inputs)).front();
}

ValueId Builder::scalar(double value, DType dtype) {
  return constant(from_doubles(dtype, {}, {&value, 1}));
}

ValueId Builder::dim_values(Dims dims) {
  Shape shape = {std::ssize(dims)};
  return add(DimValues{DType::Int64, std::move(shape), std::move(dims)}, {});
}

ValueId Builder::dim_value(Dim dim) {
  return add(DimValues{DType::Int64, {}, {std::move(dim)}}, {});
}

std::optional<Dims> Builder::known_dims(ValueId value) const {
  const Tensor* tensor = graph_->constant(value);
  if (tensor != nullptr && is_integer(tensor->dtype()) && tensor->size() <= max_eager_elements) {
    return to_dims(to_ints(*tensor));
  }
  return symbolic_elements(*graph_, value);
}

std::optional<Dims> Builder::read_dims(ValueId value) {
  if (std::optional<Dims> known = known_dims(value)) {
    return known;
  }
  for (const NodeId reader : graph_->uses(value)) {
    if (const auto* read = graph_->node(reader).op.as<ReadDims>()) {
      return read->symbols;
    }
  }
  const std::optional<Shape> sizes = constants_of(shape(value));
  if (!type(value).is_shaped_tensor() || !sizes || element_count(*sizes) > max_symbolic_elements) {
    return std::nullopt;
  }
  Dims symbols;
  for (std::int64_t i = 0; i < element_count(*sizes); ++i) {
    symbols.push_back(Dim::integer_symbol(fmt::format("{}[{}]", graph_->name(value), i)));
  }
  if (!symbols.empty()) {
    graph_->add_node(ReadDims{symbols}, {value}, sources());
  }
  return symbols;
}

void Builder::require_equal(const Dim& found, const Dim& expected, std::string_view subject) {
  require(*graph_, sources(), {Guard::Relation::Equal, found, expected, std::string(subject)});
}

void Builder::require_at_least(const Dim& found, const Dim& least, std::string_view subject) {
  require(*graph_, sources(), {Guard::Relation::AtLeast, found, least, std::string(subject)});
}

ValueId Builder::unary(UnaryKind kind, ValueId x) {
  return add(Unary{kind}, {x});
}

ValueId Builder::binary(BinaryKind kind, ValueId a, ValueId b) {
  return add(Binary{kind}, {a, b});
}

ValueId Builder::binary(BinaryKind kind, ValueId a, double b) {
  return binary(kind, a, scalar(b, dtype(a)));
}

ValueId Builder::formula(const ScalarExpr& expr, const ValueIds& inputs) {
  using Kind = ScalarExpr::Step::Kind;
  ValueIds made;
  for (const ScalarExpr::Step& step : expr.steps()) {
    const auto at = [&](int i) { return made[step.operands[i]]; };
    switch (step.kind) {
      case Kind::Input: made.push_back(inputs[step.input]); break;
      case Kind::Constant: made.push_back(scalar(step.constant, step.dtype)); break;
      case Kind::Unary: made.push_back(unary(step.unary, at(0))); break;
      case Kind::Binary: made.push_back(binary(step.binary, at(0), at(1))); break;
      case Kind::Select: made.push_back(select(at(0), at(1), at(2))); break;
      case Kind::Cast: made.push_back(cast(at(0), step.dtype)); break;
    }
  }
  return made.back();
}

ValueId Builder::select(ValueId condition, ValueId if_true, ValueId if_false) {
  return add(Select{}, {condition, if_true, if_false});
}

ValueId Builder::cast(ValueId x, DType to) {
  return dtype(x) == to ? x : add(Cast{to}, {x});
}

ValueId Builder::reshape(ValueId x, Dims shape) {
  const bool same = type(x).is_shaped_tensor() && shape == type(x).shape;
  return same ? x : add(Reshape{std::move(shape)}, {x});
}

ValueId Builder::transpose(ValueId x, AxisOrder order) {
  return order == row_major(rank(x)) ? x : add(Transpose{std::move(order)}, {x});
}

ValueId Builder::broadcast(ValueId x, Dims shape) {
  const bool same = type(x).is_shaped_tensor() && shape == type(x).shape;
  return same ? x : add(Broadcast{std::move(shape)}, {x});
}

ValueId Builder::narrow(ValueId x, int axis, Dim start, Dim length) {
  if (start == 0 && length == shape(x).at(axis)) {
    return x;
  }
  Slice slice{Dims(rank(x), 0), std::vector<std::int64_t>(rank(x), 1), shape(x)};
  slice.starts.at(axis) = std::move(start);
  slice.sizes.at(axis) = std::move(length);
  return add(std::move(slice), {x});
}

ValueId Builder::concat(ValueIds parts, int axis) {
  return parts.size() == 1 ? parts.front() : add(Concat{axis}, std::move(parts));
}

}  // namespace offramp::ir
