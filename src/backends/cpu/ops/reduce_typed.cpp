#include <cmath>
#include <limits>

#include "backends/cpu/engine/cells.hpp"
#include "backends/cpu/ops/lowering.hpp"
#include "backends/cpu/ops/reduce.hpp"
#include "ir/ops/arithmetic.hpp"
#include "tensor/dtype.hpp"

namespace offramp::cpu {
namespace {

/// In copies of an element.
constexpr Index cell_cost = 16;

/// Combines the elements of one type, without rounding in between.
class Combiner {
 public:
  Combiner(ir::ReduceKind kind, DType dtype) : kind_(kind), dtype_(dtype), real_(is_float(dtype)) {}

  Cell identity() const {
    constexpr double unbounded = std::numeric_limits<double>::infinity();
    const bool is_signed = is_signed_integer(dtype_);
    const auto highest = static_cast<std::int64_t>(~std::uint64_t{0} >>
                                                   (64 - bit_width(dtype_) + (is_signed ? 1 : 0)));
    switch (kind_) {
      case ir::ReduceKind::Product: return either(1, 1);
      case ir::ReduceKind::Max: return either(-unbounded, is_signed ? ~highest : 0);
      case ir::ReduceKind::Min: return either(unbounded, highest);
      default: return either(0, 0);
    }
  }

  Cell operator()(Cell a, Cell b) const {
    using enum ir::BinaryKind;
    return apply(kind_ == ir::ReduceKind::Product ? Mul
                 : kind_ == ir::ReduceKind::Max   ? Max
                 : kind_ == ir::ReduceKind::Min   ? Min
                                                  : Add,
                 a, b);
  }

  Cell result(Cell total, Index count) const {
    if (kind_ != ir::ReduceKind::Mean || (!real_ && count == 0)) {
      return total;
    }
    return apply(ir::BinaryKind::Div, total, either(static_cast<double>(count), count));
  }

  /// Whether `a` lies further towards the Max or Min than `b`. NaN beats every number.
  bool beats(Cell a, Cell b) const {
    const bool larger = kind_ == ir::ReduceKind::Max;
    if (real_) {
      return (larger ? a.real > b.real : a.real < b.real) ||
             (std::isnan(a.real) && !std::isnan(b.real));
    }
    return apply(ir::BinaryKind::Less, larger ? b : a, larger ? a : b).integer != 0;
  }

 private:
  Cell either(double real, std::int64_t integer) const {
    return real_ ? Cell{.real = real} : Cell{.integer = integer};
  }

  Cell apply(ir::BinaryKind kind, Cell a, Cell b) const {
    return real_ ? Cell{.real = ir::apply(kind, a.real, b.real)}
                 : Cell{.integer = ir::apply(kind, a.integer, b.integer, dtype_)};
  }

  ir::ReduceKind kind_;
  DType dtype_;
  bool real_;
};

/// The elements along the middle axis, at one outer and inner position.
struct Line {
  DType dtype;
  const std::byte* data;
  /// In elements, as are the others.
  Index first;
  Index stride;
  Index size;

  /// Calls `visit(i, cell)` for each element in turn.
  template <class Visitor>
  void for_each(const Visitor& visit) const {
    std::array<Cell, cell_run> cells;
    for (Index start = 0; start < size; start += cell_run) {
      const Index count = std::min(cell_run, size - start);
      load_cells(dtype, data + (first + start * stride) * element_size(dtype), stride, count,
                 cells.data());
      for (Index i = 0; i < count; ++i) {
        visit(start + i, cells[i]);
      }
    }
  }
};

/// Adds a step that calls `compute(line, its index, the output)` for every line.
template <class Compute>
void plan_lines(Planner& planner, std::string_view name, const ReductionViews& views,
                Compute compute) {
  planner.add(name, [=](const Frame& frame) {
    const auto [outer, size, inner] = views.split;
    const auto* in = frame.at<std::byte>(views.in);
    auto* out = frame.at<std::byte>(views.out);
    const auto line = [&, size = size, inner = inner](Index i) {
      return Line{views.dtype, in, i / inner * size * inner + i % inner, inner, size};
    };
    frame.for_ranges(outer * inner, size * cell_cost, [&](Index begin, Index end, int /*thread*/) {
      for (Index i = begin; i < end; ++i) {
        compute(line(i), i, out);
      }
    });
  });
}

void store(DType dtype, Cell cell, std::byte* data, Index position) {
  store_cells(dtype, &cell, 1, data + position * element_size(dtype));
}

}  // namespace

void plan_typed_reduce(Planner& planner, ir::ReduceKind kind, const ReductionViews& views) {
  const Combiner combine(kind, views.dtype);
  plan_lines(planner, "reduce typed", views, [combine](const Line& line, Index at, std::byte* out) {
    Cell total = combine.identity();
    line.for_each([&](Index /*i*/, Cell cell) { total = combine(total, cell); });
    store(line.dtype, combine.result(total, line.size), out, at);
  });
}

PlanFunction lower_arg_reduce(Lowering& lowering) {
  lowering.require_cells();
  return [op = *lowering.op().as<ir::ArgReduce>()](Planner& planner, const ir::Node& node) {
    const ReductionViews views(planner, node, {op.axis});
    const Combiner order(op.kind, views.dtype);
    plan_lines(planner, "arg reduce", views, [=](const Line& line, Index at, std::byte* out) {
      Cell best{};
      Index winner = 0;
      line.for_each([&](Index i, Cell cell) {
        if (i == 0 || (op.last ? !order.beats(best, cell) : order.beats(cell, best))) {
          best = cell;
          winner = i;
        }
      });
      reinterpret_cast<std::int64_t*>(out)[at] = winner;
    });
  };
}

PlanFunction lower_cumulative(Lowering& lowering) {
  lowering.require_cells();
  return [op = *lowering.op().as<ir::Cumulative>()](Planner& planner, const ir::Node& node) {
    const ReductionViews views(planner, node, {op.axis});
    const Combiner combine(op.kind, views.dtype);
    plan_lines(planner, "cumulative", views, [=](Line line, Index /*at*/, std::byte* out) {
      if (op.reverse) {
        line.first += (line.size - 1) * line.stride;
        line.stride = -line.stride;
      }
      Cell total = combine.identity();
      line.for_each([&](Index i, Cell cell) {
        const Cell before = std::exchange(total, combine(total, cell));
        store(line.dtype, op.exclusive ? before : total, out, line.first + i * line.stride);
      });
    });
  };
}

}  // namespace offramp::cpu
