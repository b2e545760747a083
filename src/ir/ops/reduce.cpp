#include "ir/ops/reduce.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "ir/ops/arithmetic.hpp"
#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

/// How floats are widened, combined and narrowed; `Integers` has the same members.
struct Floats {
  using Wide = double;
  DType dtype;

  static std::vector<double> widen(const Tensor& x) { return to_doubles(x); }
  Tensor narrow(Shape shape, const std::vector<double>& values) const {
    return from_doubles(dtype, std::move(shape), values);
  }
  static double combine(BinaryKind kind, double a, double b) { return apply(kind, a, b); }
  static double mean(double sum, std::int64_t count) { return sum / static_cast<double>(count); }
  static double highest() { return std::numeric_limits<double>::infinity(); }
  static double lowest() { return -highest(); }
  static bool is_nan(double value) { return std::isnan(value); }
};

struct Integers {
  using Wide = std::int64_t;
  DType dtype;

  static std::vector<Wide> widen(const Tensor& x) { return to_ints(x); }
  Tensor narrow(Shape shape, const std::vector<Wide>& values) const {
    return from_ints(dtype, std::move(shape), values);
  }
  Wide combine(BinaryKind kind, Wide a, Wide b) const { return apply(kind, a, b, dtype); }
  Wide mean(Wide sum, Wide count) const {
    return count == 0 ? 0 : combine(BinaryKind::Div, sum, count);
  }
  Wide highest() const {
    const int unused_bits = 64 - bit_width(dtype) + (is_signed_integer(dtype) ? 1 : 0);
    return static_cast<Wide>(~std::uint64_t{0} >> unused_bits);
  }
  Wide lowest() const { return is_signed_integer(dtype) ? ~highest() : 0; }
  static bool is_nan(Wide /*value*/) { return false; }
};

template <class Domain>
typename Domain::Wide identity(Domain domain, ReduceKind kind) {
  switch (kind) {
    case ReduceKind::Product: return 1;
    case ReduceKind::Max: return domain.lowest();
    case ReduceKind::Min: return domain.highest();
    default: return 0;
  }
}

template <class Domain>
Tensor reduce_rows(Domain domain, ReduceKind kind, const Tensor& rows, const Shape& shape) {
  const auto values = domain.widen(rows);
  std::vector<typename Domain::Wide> totals(element_count(shape), identity(domain, kind));
  const std::int64_t length = totals.empty() ? 0 : std::ssize(values) / std::ssize(totals);
  auto value = values.begin();
  for (auto& total : totals) {
    for (std::int64_t i = 0; i < length; ++i) {
      total = domain.combine(combiner(kind), total, *value++);
    }
    if (kind == ReduceKind::Mean) {
      total = domain.mean(total, length);
    }
  }
  return domain.narrow(shape, totals);
}

/// As in NumPy, NaN beats every number.
template <class Domain>
std::vector<std::int64_t> find_extremes(Domain domain, const ArgReduce& op, const Tensor& rows) {
  const auto values = domain.widen(rows);
  const std::int64_t length = rows.shape().back();
  const auto beats = [&](auto a, auto b) {
    const bool larger = op.kind == ReduceKind::Max;
    return domain.combine(BinaryKind::Less, larger ? b : a, larger ? a : b) != 0 ||
           (domain.is_nan(a) && !domain.is_nan(b));
  };
  std::vector<std::int64_t> winners;
  for (auto row = values.begin(); row != values.end(); row += length) {
    std::int64_t best = 0;
    for (std::int64_t i = 1; i < length; ++i) {
      if (op.last ? !beats(row[best], row[i]) : beats(row[i], row[best])) {
        best = i;
      }
    }
    winners.push_back(best);
  }
  return winners;
}

template <class Domain>
Tensor accumulate_rows(Domain domain, const Cumulative& op, const Tensor& rows) {
  auto values = domain.widen(rows);
  const std::int64_t length = rows.shape().back();
  for (auto row = values.begin(); row != values.end(); row += length) {
    auto total = identity(domain, op.kind);
    for (std::int64_t i = 0; i < length; ++i) {
      auto& value = row[op.reverse ? length - 1 - i : i];
      const auto before = total;
      total = domain.combine(combiner(op.kind), total, value);
      value = op.exclusive ? before : total;
    }
  }
  return domain.narrow(rows.shape(), values);
}

Tensor rows_along(const Evaluation& evaluation, const std::vector<int>& axes) {
  const Tensor& x = strided_input(evaluation, 0);
  return transposed_view(x, axes_last(x.rank(), axes));
}

}  // namespace

BinaryKind combiner(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::Product: return BinaryKind::Mul;
    case ReduceKind::Max: return BinaryKind::Max;
    case ReduceKind::Min: return BinaryKind::Min;
    default: return BinaryKind::Add;
  }
}

std::string_view to_string(ReduceKind kind) {
  constexpr auto names = std::to_array<std::string_view>({"Sum", "Mean", "Product", "Max", "Min"});
  return names[static_cast<std::size_t>(kind)];
}

Types Reduce::infer(Inference& inference) const {
  Type result = inference.input(0);
  if (result.dtype != DType::Bool || (kind != ReduceKind::Max && kind != ReduceKind::Min)) {
    require_number(result, "the input");
  }
  int previous = -1;
  for (const int axis : axes) {
    require_axis(result, axis);
    if (axis <= previous) {
      fail<ModelError>("expected ascending axes, found {}", bracketed(axes));
    }
    result.shape[axis] = 1;
    previous = axis;
  }
  return {result};
}

void Reduce::evaluate(Evaluation& evaluation) const {
  const Tensor rows = rows_along(evaluation, axes);
  const Shape shape = evaluation.output_shape();
  evaluation.set_output(0, is_float(rows.dtype())
                               ? reduce_rows(Floats{rows.dtype()}, kind, rows, shape)
                               : reduce_rows(Integers{rows.dtype()}, kind, rows, shape));
}

double Reduce::flops(const Types& inputs, const Types& /*outputs*/) const {
  return count_elements(inputs[0].shape);
}

Types ArgReduce::infer(Inference& inference) const {
  Type x = inference.input(0);
  require_number(x, "the input");
  require_axis(x, axis);
  inference.require_at_least(x.shape[axis], 1, "the size of the searched axis");
  x.shape[axis] = 1;
  return {{DType::Int64, x.shape}};
}

void ArgReduce::evaluate(Evaluation& evaluation) const {
  const Tensor rows = rows_along(evaluation, {axis});
  const std::vector<std::int64_t> winners =
      is_float(rows.dtype()) ? find_extremes(Floats{rows.dtype()}, *this, rows)
                             : find_extremes(Integers{rows.dtype()}, *this, rows);
  evaluation.set_output(0, std::span(winners));
}

Types Cumulative::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  require_number(x, "the input");
  require_axis(x, axis);
  return {x};
}

void Cumulative::evaluate(Evaluation& evaluation) const {
  const Tensor rows = rows_along(evaluation, {axis});
  const Tensor totals = is_float(rows.dtype())
                            ? accumulate_rows(Floats{rows.dtype()}, *this, rows)
                            : accumulate_rows(Integers{rows.dtype()}, *this, rows);
  evaluation.set_output(0, restore_axes(totals, axes_last(rows.rank(), {axis})));
}

}  // namespace offramp::ir
