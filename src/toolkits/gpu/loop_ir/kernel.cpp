#include "toolkits/gpu/loop_ir/kernel.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "support/checked.hpp"
#include "support/ranges.hpp"
#include "tensor/dtype.hpp"

namespace offramp::gpu {

using ir::BinaryKind;
using Kind = Expr::Kind;

DType arithmetic_type(DType stored) {
  return stored == DType::Float16 || stored == DType::BFloat16 ? DType::Float32 : stored;
}

DType Scalar::dtype() const {
  return arithmetic_type(kernel->exprs()[id].dtype);
}

Kernel Kernel::of_phases(std::vector<Kernel> phases, std::int64_t teams, std::int64_t first_trip,
                         std::int64_t end_trip) {
  Kernel whole;
  whole.axis(teams);
  for (const Kernel& phase : phases) {
    whole.reach_ = std::max({whole.reach_, phase.reach_, end_trip});
    for (const Access& access : phase.accesses_) {
      whole.accesses_.emplace_back(access).terms.clear();
    }
  }
  whole.phases_ = std::move(phases);
  whole.first_trip_ = first_trip;
  whole.end_trip_ = end_trip;
  return whole;
}

std::vector<int> Kernel::axes(AxisRole role) const {
  std::vector<int> found;
  for (int id = 0; id < exprs_.size(); ++id) {
    if (exprs_[id].kind == Kind::Axis && exprs_[id].role == role) {
      found.push_back(id);
    }
  }
  return found;
}

std::vector<int> Kernel::reads(int expr) const {
  std::vector<int> found;
  for (const int operand : exprs_[expr].operands) {
    if (operand >= 0) {
      found.push_back(operand);
    }
  }
  if (exprs_[expr].access >= 0) {
    for (const Term& term : accesses_[exprs_[expr].access].terms) {
      found.push_back(term.index);
    }
  }
  return found;
}

std::vector<bool> Kernel::varies_along(int axis) const {
  const std::vector<Term> no_terms;
  std::vector<bool> varies(exprs_.size());
  for (int id = std::max(axis, 0); id < exprs_.size(); ++id) {
    const Expr& expr = exprs_[id];
    bool inherits = false;
    for (const int operand : expr.operands) {
      inherits = inherits || (operand >= 0 && varies[operand]);
    }
    for (const Term& term : expr.access >= 0 ? accesses_[expr.access].terms : no_terms) {
      inherits = inherits || varies[term.index];
    }
    varies[id] = id == axis || (inherits && !contains(expr.axes, axis));
  }
  return varies;
}

std::int64_t Kernel::parallel_positions() const {
  std::int64_t positions = 1;
  for (const int axis : axes(AxisRole::Parallel)) {
    positions = checked_multiply(positions, exprs_[axis].integer);
  }
  return positions;
}

double Kernel::work() const {
  double work = phases_.empty() ? 1 : 0;
  for (const Kernel& phase : phases_) {
    work += phase.work() * static_cast<double>(end_trip_ - first_trip_);
  }
  for (const Expr& expr : exprs_) {
    work *= expr.kind == Kind::Axis ? static_cast<double>(expr.integer) : 1;
  }
  return work;
}

bool Kernel::is_ragged(int axis) const {
  const auto has_limit = [](const Expr& it) {
    return it.kind == Kind::Axis && it.operands[0] >= 0;
  };
  return has_limit(exprs_[axis]) || std::ranges::any_of(exprs_, [&](const Expr& it) {
           return has_limit(it) && varies_along(axis)[it.operands[0]];
         });
}

bool Kernel::checks_data() const {
  return std::ranges::count(exprs_, Kind::Checked, &Expr::kind) > 0;
}

bool Kernel::needs_wide_indices() const {
  // Threads past the end and taps in the padding compute positions too, so leave them room.
  constexpr std::int64_t limit = std::int64_t{1} << 30;
  return reach_ >= limit || parallel_positions() >= limit;
}

Scalar Kernel::add(Expr expr) {
  constexpr std::size_t usual_exprs = 32;
  reach_ = std::max(reach_, std::abs(expr.integer));
  exprs_.reserve(usual_exprs);
  exprs_.push_back(std::move(expr));
  return {this, static_cast<int>(exprs_.size()) - 1};
}

bool Kernel::is_literal(Scalar x, double value) const {
  const Expr& expr = exprs_[x.id];
  return expr.kind == Kind::Constant && expr.dtype == index_type && expr.real == value;
}

Scalar Kernel::axis(std::int64_t extent, AxisRole role) {
  return add({.kind = Kind::Axis, .dtype = index_type, .integer = extent, .role = role});
}

Scalar Kernel::axis_below(Scalar limit, std::int64_t usual, AxisRole role) {
  const Scalar made = axis(usual, role);
  exprs_.back().operands[0] = limit.id;
  return made;
}

Scalar Kernel::team() {
  return add({.kind = Kind::Team, .dtype = index_type});
}

Scalar Kernel::trip() {
  return add({.kind = Kind::Trip, .dtype = index_type});
}

Index Kernel::parallel_axes(const Shape& shape, const AxisOrder& order) {
  Index index(shape.size());
  for (const int position : order) {
    index[position] = shape[position] == 1 ? literal(0) : axis(shape[position]);
  }
  return index;
}

Scalar Kernel::constant(double value, DType dtype) {
  if (dtype == index_type) {
    reach_ = std::max(reach_, static_cast<std::int64_t>(std::min(std::abs(value), 1e18)));
  }
  return add({.kind = Kind::Constant, .dtype = arithmetic_type(dtype), .real = value});
}

Scalar Kernel::size(std::int64_t value) {
  return add({.kind = Kind::Size, .dtype = index_type, .integer = value});
}

Scalar Kernel::given(DType dtype) {
  return add({.kind = Kind::Given, .dtype = dtype});
}

Scalar Kernel::quotient(Scalar index, std::int64_t divisor) {
  if (divisor <= 1 || is_literal(index, 0)) {
    return index;
  }
  return add({.kind = Kind::Quotient,
              .dtype = index_type,
              .operands = {index.id, -1, -1},
              .integer = divisor});
}

Scalar Kernel::remainder(Scalar index, std::int64_t divisor) {
  return divisor <= 1 ? literal(0) : index - (quotient(index, divisor) * size(divisor));
}

Index Kernel::unflatten(Scalar flat, const Shape& shape) {
  Index index(shape.size());
  for (int position = static_cast<int>(shape.size()) - 1; position > 0; --position) {
    const Scalar outer = quotient(flat, shape[position]);
    index[position] = shape[position] <= 1 ? literal(0) : flat - (outer * size(shape[position]));
    flat = outer;
  }
  if (!shape.empty()) {
    index[0] = flat;
  }
  return index;
}

Scalar Kernel::within(Scalar index, std::int64_t extent) {
  return binary(BinaryKind::LessEqual, literal(0), index) & (index < size(extent));
}

int Kernel::add_access(const View& view, const Index& index, bool is_store) {
  Access access{view.dtype, view.location, {}, is_store};
  const std::size_t skipped = index.size() - view.shape.size();
  access.terms.reserve(view.shape.size());
  std::int64_t reach = 0;
  for (int position = 0; position < view.rank(); ++position) {
    const Scalar at = index[skipped + position];
    if (view.shape[position] > 1 && view.strides[position] != 0 && !is_literal(at, 0)) {
      access.terms.push_back({at.id, view.strides[position], view.shape[position]});
      (view.strides[position] < 0 ? access.first : access.end) +=
          (view.shape[position] - 1) * view.strides[position];
      reach += view.shape[position] * std::abs(view.strides[position]);
    }
  }
  if (view.size() == 0) {
    access.end = access.first;
  }
  reach_ = std::max(reach_, reach);
  accesses_.push_back(std::move(access));
  return static_cast<int>(accesses_.size()) - 1;
}

Scalar Kernel::load(const View& view, const Index& index, Scalar only_if) {
  return add({.kind = Kind::Load,
              .dtype = arithmetic_type(view.dtype),
              .operands = {only_if.id, -1, -1},
              .access = add_access(view, index, false)});
}

std::vector<Scalar> Kernel::load_run(const View& view, const Index& index, int count) {
  Expr element = exprs_[load(view, index).id];
  accesses_[element.access].run = count;
  std::vector<Scalar> elements = {{this, static_cast<int>(exprs_.size()) - 1}};
  while (++element.integer < count) {
    elements.push_back(add(element));
  }
  return elements;
}

void Kernel::store(const View& view, const Index& index, Scalar value, Scalar only_if) {
  stores_.push_back(
      {add_access(view, index, true), cast(value, arithmetic_type(view.dtype)).id, only_if.id});
}

Scalar Kernel::unary(ir::UnaryKind kind, Scalar x) {
  const DType dtype = kind == ir::UnaryKind::IsNan ? DType::Bool : x.dtype();
  return add({.kind = Kind::Unary, .dtype = dtype, .operands = {x.id, -1, -1}, .unary = kind});
}

Scalar Kernel::binary(BinaryKind kind, Scalar a, Scalar b) {
  // Index arithmetic that does nothing is dropped, so that a plain axis is recognised as one.
  const bool adds = kind == BinaryKind::Add;
  const bool multiplies = kind == BinaryKind::Mul;
  if (((adds || kind == BinaryKind::Sub) && is_literal(b, 0)) ||
      (multiplies && (is_literal(b, 1) || is_literal(a, 0)))) {
    return a;
  }
  if (adds && is_literal(a, 0)) {
    return b;
  }
  const DType dtype = ir::is_comparison(kind) ? DType::Bool : a.dtype();
  return add({.kind = Kind::Binary, .dtype = dtype, .operands = {a.id, b.id, -1}, .binary = kind});
}

Scalar Kernel::select(Scalar condition, Scalar if_true, Scalar if_false) {
  if (!condition) {
    return if_true;
  }
  return add({.kind = Kind::Select,
              .dtype = if_true.dtype(),
              .operands = {condition.id, if_true.id, if_false.id}});
}

Scalar Kernel::cast(Scalar x, DType to) {
  return x.dtype() == to ? x : add({.kind = Kind::Cast, .dtype = to, .operands = {x.id, -1, -1}});
}

Scalar Kernel::from_bits(Scalar word) {
  return add({.kind = Kind::FromBits, .dtype = DType::Float32, .operands = {word.id, -1, -1}});
}

Scalar Kernel::apply_binary(BinaryKind kind, Scalar a, Scalar b) {
  const bool divides =
      kind == BinaryKind::Div || kind == BinaryKind::Mod || kind == BinaryKind::Fmod;
  if (divides && is_integer(b.dtype())) {
    const Scalar is_zero = binary(BinaryKind::Equal, b, constant(0, b.dtype()));
    const Scalar safe = checked(unary(ir::UnaryKind::Not, is_zero), Fault::DivisionByZero, a, b);
    b = select(safe, b, constant(1, b.dtype()));
  }
  return binary(kind, a, b);
}

Scalar Kernel::apply(const ir::ScalarExpr& formula, const std::vector<Scalar>& inputs) {
  using StepKind = ir::ScalarExpr::Step::Kind;
  std::vector<Scalar> values;
  for (const auto& step : formula.steps()) {
    const auto operand = [&](int i) { return values[step.operands[i]]; };
    Scalar value;
    switch (step.kind) {
      case StepKind::Input: value = inputs[step.input]; break;
      case StepKind::Constant: value = constant(step.constant, step.dtype); break;
      case StepKind::Unary: value = unary(step.unary, operand(0)); break;
      case StepKind::Binary: value = apply_binary(step.binary, operand(0), operand(1)); break;
      case StepKind::Select: value = select(operand(0), operand(1), operand(2)); break;
      case StepKind::Cast: value = cast(operand(0), step.dtype); break;
    }
    values.push_back(value);
  }
  return values.back();
}

Scalar Kernel::reduce(ir::ReduceKind kind, Scalar value, const Index& axes) {
  Expr expr{.kind = Kind::Reduce, .dtype = value.dtype(), .operands = {value.id, -1, -1}};
  expr.reduce = kind;
  for (const Scalar axis : axes) {
    expr.axes.push_back(axis.id);
  }
  return axes.empty() ? value : add(std::move(expr));
}

Scalar Kernel::checked(Scalar condition, Fault fault, Scalar found, Scalar limit) {
  return add({.kind = Kind::Checked,
              .dtype = DType::Bool,
              .operands = {condition.id, found.id, limit.id},
              .fault = fault});
}

double identity_of(ir::ReduceKind kind) {
  switch (kind) {
    case ir::ReduceKind::Product: return 1;
    case ir::ReduceKind::Max: return -std::numeric_limits<double>::infinity();
    case ir::ReduceKind::Min: return std::numeric_limits<double>::infinity();
    default: return 0;
  }
}

Scalar operator+(Scalar a, Scalar b) {
  return a.kernel->binary(BinaryKind::Add, a, b);
}

Scalar operator-(Scalar a, Scalar b) {
  return a.kernel->binary(BinaryKind::Sub, a, b);
}

Scalar operator*(Scalar a, Scalar b) {
  return a.kernel->binary(BinaryKind::Mul, a, b);
}

Scalar operator/(Scalar a, Scalar b) {
  return a.kernel->binary(BinaryKind::Div, a, b);
}

Scalar operator<(Scalar a, Scalar b) {
  return a.kernel->binary(BinaryKind::Less, a, b);
}

Scalar operator&(Scalar a, Scalar b) {
  if (!a || !b) {
    return a ? a : b;
  }
  return a.kernel->binary(BinaryKind::And, a, b);
}

}  // namespace offramp::gpu
