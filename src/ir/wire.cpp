#include "ir/wire.hpp"

#include <algorithm>

#include "ir/ops/elementwise.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/sizes.hpp"
#include "ir/ops/support.hpp"
#include "ir/ops/views.hpp"

namespace offramp::ir {

Builder& Wire::builder() const {
  if (!*this) {
    fail<ModelError>("an input that is needed here is missing");
  }
  return *builder_;
}

const Dims& Wire::shape() const {
  const Type& own = type();
  if (own.kind != Value::Kind::Tensor && own.kind != Value::Kind::None) {
    fail<ModelError>("expected a tensor, found {}", own);
  }
  if (!own.is_shaped_tensor()) {
    throw NotYetKnown{Detail::Rank};
  }
  return own.shape;
}

DType Wire::dtype() const {
  shape();
  return type().dtype;
}

int Wire::axis(std::int64_t axis) const {
  return resolve_axis(axis, rank());
}

Dims Wire::sizes(int first, int last) const {
  if (first < 0 || first > last || last > rank()) {
    fail<ModelError>("a tensor of type {} has too few axes", type());
  }
  return {shape().begin() + first, shape().begin() + last};
}

Wire Wire::of_rank(int rank) const {
  if (this->rank() != rank) {
    fail<ModelError>("expected '{}' to have rank {}, found {}", builder().graph().name(id_), rank,
                     type());
  }
  return *this;
}

Wires Wire::apply_multi(Op op, const Wires& others) const {
  ValueIds inputs = ids_of(others);
  inputs.insert(inputs.begin(), id_);
  while (!inputs.empty() && inputs.back() == ValueId::None) {
    inputs.pop_back();
  }
  return wires_of(builder(), builder().add_multi(std::move(op), std::move(inputs)));
}

Wire Wire::apply(Op op, const Wires& others) const {
  return apply_multi(std::move(op), others).front();
}

Wire Wire::apply(UnaryKind kind) const {
  return {builder(), builder().unary(kind, id_)};
}

Wire Wire::apply(BinaryKind kind, Wire other) const {
  return {builder(), builder().binary(kind, id_, other.id())};
}

Wire Wire::scalar(double value) const {
  return {builder(), builder().scalar(value, dtype())};
}

Wire Wire::scalar_of(const Dim& value) const {
  return Wire(builder(), builder().dim_value(value)).cast(dtype());
}

Wire Wire::iota(const Dim& count) const {
  return {builder(), builder().add(Iota{count}, {})};
}

Wire Wire::cast(DType to) const {
  return type().dtype == to ? *this : apply(Cast{.to = to, .is_implicit = is_half(to)});
}

Wire Wire::widened() const {
  return cast(accumulator_for(dtype()));
}

Wire Wire::reshape(const Dims& shape) const {
  return {builder(), builder().reshape(id_, shape)};
}

Wire Wire::unsqueeze(std::int64_t axis) const {
  Dims result = shape();
  result.insert(result.begin() + resolve_axis(axis, rank() + 1), 1);
  return reshape(result);
}

Wire Wire::squeeze(std::int64_t axis) const {
  builder().require_equal(size(axis), 1, "the size of an axis to remove");
  Dims result = shape();
  result.erase(result.begin() + this->axis(axis));
  return reshape(result);
}

Wire Wire::along(int axis, int rank) const {
  Dims result(rank - resolve_axis(axis, rank), 1);
  result.front() = product(shape());
  return reshape(result);
}

Wire Wire::transpose(const AxisOrder& order) const {
  return {builder(), builder().transpose(id_, order)};
}

Wire Wire::move_axis(std::int64_t from, std::int64_t to) const {
  AxisOrder order = row_major(rank());
  order.erase(order.begin() + axis(from));
  order.insert(order.begin() + axis(to), axis(from));
  return transpose(order);
}

Wire Wire::broadcast(const Dims& shape) const {
  return {builder(), builder().broadcast(id_, shape)};
}

Wire Wire::narrow(std::int64_t axis, const Dim& start, const Dim& length) const {
  builder().require_at_least(start, 0, "the start of a part");
  builder().require_at_least(size(axis), start + length, fmt::format("the size of axis {}", axis));
  return stride(axis, start, 1, length);
}

Wire Wire::stride(std::int64_t axis, const Dim& start, std::int64_t step, const Dim& count) const {
  if (step == 1) {
    return {builder(), builder().narrow(id_, this->axis(axis), start, count)};
  }
  Slice slice{Dims(rank(), 0), std::vector<std::int64_t>(rank(), 1), shape()};
  slice.starts[this->axis(axis)] = start;
  slice.steps[this->axis(axis)] = step;
  slice.sizes[this->axis(axis)] = count;
  return apply(std::move(slice));
}

Wire Wire::at(std::int64_t axis, const Dim& index) const {
  return narrow(axis, index, 1).squeeze(axis);
}

Wire Wire::reverse(std::int64_t axis) const {
  return stride(axis, size(axis) - 1, -1, size(axis));
}

Wire Wire::gather(std::int64_t axis, Wire indices) const {
  return apply(Gather{this->axis(axis)}, {indices});
}

bool is_half(DType dtype) {
  return dtype == DType::Float16 || dtype == DType::BFloat16;
}

ValueIds ids_of(const Wires& wires) {
  return transformed<ValueIds>(wires, [&](const Wire& wire) { return wire.id(); });
}

Wires wires_of(Builder& builder, const ValueIds& ids) {
  Wires wires;
  for (const ValueId id : ids) {
    wires.emplace_back(builder, id);
  }
  return wires;
}

int resolve_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    fail<ModelError>("axis {} is out of range for rank {}", axis, rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> resolve_axes(const std::vector<std::int64_t>& axes, int rank) {
  std::vector<int> resolved;
  std::vector<bool> seen(rank, false);
  for (const std::int64_t axis : axes) {
    resolved.push_back(resolve_axis(axis, rank));
    if (seen[resolved.back()]) {
      fail<ModelError>("the axes {} name axis {} twice", bracketed(axes), resolved.back());
    }
    seen[resolved.back()] = true;
  }
  return resolved;
}

Wire operator+(Wire a, Wire b) {
  return a.apply(BinaryKind::Add, b);
}

Wire operator-(Wire a, Wire b) {
  return a.apply(BinaryKind::Sub, b);
}

Wire operator*(Wire a, Wire b) {
  return a.apply(BinaryKind::Mul, b);
}

Wire operator/(Wire a, Wire b) {
  return a.apply(BinaryKind::Div, b);
}

Wire operator<(Wire a, Wire b) {
  return a.apply(BinaryKind::Less, b);
}

Wire operator<=(Wire a, Wire b) {
  return a.apply(BinaryKind::LessEqual, b);
}

Wire operator&(Wire a, Wire b) {
  return a.apply(BinaryKind::And, b);
}

Wire operator+(Wire a, double b) {
  return b == 0 ? a : a + a.scalar(b);
}

Wire operator*(Wire a, double b) {
  return b == 1 ? a : a * a.scalar(b);
}

Wire plus_optional(Wire a, Wire b) {
  return b ? a + b : a;
}

Wire equal(Wire a, Wire b) {
  return a.apply(BinaryKind::Equal, b);
}

Wire where(Wire condition, Wire if_true, Wire if_false) {
  Builder& builder = condition.builder();
  return {builder, builder.select(condition.id(), if_true.id(), if_false.id())};
}

Wire concat(const Wires& parts, std::int64_t axis) {
  const Wire first = parts.empty() ? Wire() : parts.front();
  return {first.builder(), first.builder().concat(ids_of(parts), first.axis(axis))};
}

Wire matmul(Wire a, Wire b) {
  if (b.rank() == 1) {
    return matmul(a, b.unsqueeze(1)).squeeze(-1);
  }
  if (a.rank() == 1) {
    return matmul(a.unsqueeze(0), b).squeeze(-2);
  }
  return a.apply(MatMul{}, {b});
}

Wire sum(Wire x, const std::vector<std::int64_t>& axes) {
  std::vector<int> resolved = resolve_axes(axes, x.rank());
  std::ranges::sort(resolved);
  return axes.empty() ? x : x.apply(Reduce{ReduceKind::Sum, resolved});
}

}  // namespace offramp::ir
