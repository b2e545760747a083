#include <cmath>
#include <limits>

#include "backends/cpu/engine/wide_scalars.hpp"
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

  WideScalar identity() const {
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

  WideScalar operator()(WideScalar a, WideScalar b) const {
    using enum ir::BinaryKind;
    return apply(kind_ == ir::ReduceKind::Product ? Mul
                 : kind_ == ir::ReduceKind::Max   ? Max
                 : kind_ == ir::ReduceKind::Min   ? Min
                                                  : Add,
                 a, b);
  }

  WideScalar result(WideScalar total, Index count) const {
    if (kind_ != ir::ReduceKind::Mean || (!real_ && count == 0)) {
      return total;
    }
    return apply(ir::BinaryKind::Div, total, either(static_cast<double>(count), count));
  }

  /// Whether `a` lies further towards the Max or Min than `b`. NaN beats every number.
  bool beats(WideScalar a, WideScalar b) const {
    const bool larger = kind_ == ir::ReduceKind::Max;
    if (real_) {
      return (larger ? a.real > b.real : a.real < b.real) ||
             (std::isnan(a.real) && !std::isnan(b.real));
    }
    return apply(ir::BinaryKind::Less, larger ? b : a, larger ? a : b).integer != 0;
  }

 private:
  WideScalar either(double real, std::int64_t integer) const {
    return real_ ? WideScalar{.real = real} : WideScalar{.integer = integer};
  }

  WideScalar apply(ir::BinaryKind kind, WideScalar a, WideScalar b) const {
    return real_ ? WideScalar{.real = ir::apply(kind, a.real, b.real)}
                 : WideScalar{.integer = ir::apply(kind, a.integer, b.integer, dtype_)};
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

  /// Calls `visit(i, scalar)` for each element in turn.
  template <class Visitor>
  void for_each(const Visitor& visit) const {
    std::array<WideScalar, wide_run> scalars;
    for (Index start = 0; start < size; start += wide_run) {
      const Index count = std::min(wide_run, size - start);
      load_wide(dtype, data + (first + start * stride) * element_size(dtype), stride, count,
                scalars.data());
      for (Index i = 0; i < count; ++i) {
        visit(start + i, scalars[i]);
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

void store(DType dtype, WideScalar scalar, std::byte* data, Index position) {
  store_wide(dtype, &scalar, 1, data + position * element_size(dtype));
}

}  // namespace

void plan_typed_reduce(Planner& planner, ir::ReduceKind kind, const ReductionViews& views) {
  const Combiner combine(kind, views.dtype);
  plan_lines(planner, "reduce typed", views, [combine](const Line& line, Index at, std::byte* out) {
    WideScalar total = combine.identity();
    line.for_each([&](Index /*i*/, WideScalar scalar) { total = combine(total, scalar); });
    store(line.dtype, combine.result(total, line.size), out, at);
  });
}

PlanFunction lower_arg_reduce(Lowering& lowering) {
  lowering.require_widenable();
  return [op = *lowering.op().as<ir::ArgReduce>()](Planner& planner, const ir::Node& node) {
    const ReductionViews views(planner, node, {op.axis});
    if (views.dtype == DType::Float32 && views.split.size <= most_exact_positions) {
      plan_float_arg_reduce(planner, op, views);
      return;
    }
    const Combiner order(op.kind, views.dtype);
    plan_lines(planner, "arg reduce", views, [=](const Line& line, Index at, std::byte* out) {
      WideScalar best{};
      Index winner = 0;
      line.for_each([&](Index i, WideScalar scalar) {
        if (i == 0 || (op.last ? !order.beats(best, scalar) : order.beats(scalar, best))) {
          best = scalar;
          winner = i;
        }
      });
      reinterpret_cast<std::int64_t*>(out)[at] = winner;
    });
  };
}

PlanFunction lower_cumulative(Lowering& lowering) {
  lowering.require_widenable();
  return [op = *lowering.op().as<ir::Cumulative>()](Planner& planner, const ir::Node& node) {
    const ReductionViews views(planner, node, {op.axis});
    if (views.dtype == DType::Float32 && op.kind == ir::ReduceKind::Sum) {
      plan_running_sums(planner, op, views);
      return;
    }
    const Combiner combine(op.kind, views.dtype);
    plan_lines(planner, "cumulative", views, [=](Line line, Index /*at*/, std::byte* out) {
      if (op.reverse) {
        line.first += (line.size - 1) * line.stride;
        line.stride = -line.stride;
      }
      WideScalar total = combine.identity();
      line.for_each([&](Index i, WideScalar scalar) {
        const WideScalar before = std::exchange(total, combine(total, scalar));
        store(line.dtype, op.exclusive ? before : total, out, line.first + i * line.stride);
      });
    });
  };
}

}  // namespace offramp::cpu
