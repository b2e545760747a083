// Logarithms and exponentials that keep their digits where the plain formula would lose them. Near
// zero they are series, because devices' own functions are exact only in absolute terms there.

#include <cmath>
#include <numbers>

#include "formats/onnx/ops/nesting.hpp"
#include "formats/onnx/ops/table.hpp"

namespace offramp::onnx {
namespace {

/// `series` where |x| is below one half, and `plain` elsewhere.
Wire near_zero(Wire x, Wire series, Wire plain) {
  return where(x.apply(UnaryKind::Abs) < x.scalar(0.5), series, plain);
}

/// Twice the inverse hyperbolic tangent of x / (2 + x).
Wire log1p_of(Wire x) {
  const Wire factor = x.scalar(2) / (x + 2);
  const Wire square = (x * factor) * (x * factor) * 0.25;
  Wire series = x.scalar(0);
  for (int k = x.dtype() == DType::Float64 ? 17 : 7; k >= 0; --k) {
    series = (series * square) + (1.0 / ((2 * k) + 1));
  }
  return near_zero(x, x * (factor * series), (x + 1).apply(UnaryKind::Log));
}

Outputs log_of_one_plus(Node& node) {
  return log1p_of(node.input(0));
}

Outputs exp_minus_one(Node& node) {
  const Wire x = node.input(0);
  Wire series = x.scalar(1);
  for (int k = x.dtype() == DType::Float64 ? 15 : 8; k > 1; --k) {
    series = (series * x * (1.0 / k)) + 1;
  }
  return near_zero(x, x * series, x.apply(UnaryKind::Exp) + -1);
}

Wire log_add_exp(Wire a, Wire b) {
  const Wire gap = (a - b).apply(UnaryKind::Abs).apply(UnaryKind::Neg);
  // Equal infinities have no difference.
  return where(equal(a, b), a + std::numbers::ln2,
               a.apply(BinaryKind::Max, b) + log1p_of(gap.apply(UnaryKind::Exp)));
}

/// Each trip doubles the number of elements that a result covers.
Outputs log_cum_sum_exp(Node& node) {
  const Wire x = node.input(0);
  const int axis = x.axis(node.integer("axis", 0));
  const auto trip = [axis](const Iteration& now) -> Wires {
    const Wire sums = now.carried[0];
    const Wire reach = now.carried[1];
    const Wire places = sums.iota(sums.size(axis));
    const Wire earlier = sums.gather(axis, (places - reach).apply(BinaryKind::Max, 0.0));
    return {reach * 2 < reach.scalar_of(sums.size(axis)),
            where((places < reach).along(axis, sums.rank()), sums, log_add_exp(sums, earlier)),
            reach * 2};
  };
  return add_loop(node, {{}, {}, {x, node.wire(node.dim_value(1))}, {}, trip}).front();
}

constexpr OpEntry exponential_table[] = {
    {"Expm1", in_float32<exp_minus_one>},
    {"Log1p", in_float32<log_of_one_plus>},
    {"LogCumSumExp", in_float32<log_cum_sum_exp>},
};

}  // namespace

const OpTable exponential_ops = exponential_table;

}  // namespace offramp::onnx
