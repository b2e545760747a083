#include "formats/onnx/ops/activation.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <limits>

#include "formats/onnx/ops/table.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/softmax.hpp"
#include "ir/rewrite.hpp"
#include "tensor/dtype.hpp"

namespace offramp::onnx {
namespace {

using Kind = ir::ActivationKind;

constexpr double infinity = std::numeric_limits<double>::infinity();

template <Kind kind>
Wire activate(Wire x, double alpha = 0, double beta = 0) {
  return x.apply(ir::Activation{kind, alpha, beta});
}

template <UnaryKind kind>
Wire apply_unary(Wire x, double /*alpha*/, double /*beta*/) {
  return x.apply(kind);
}

Wire affine(Wire x, double alpha, double beta) {
  return (x * alpha) + beta;
}

Wire scaled_tanh(Wire x, double alpha, double beta) {
  return (x * beta).apply(UnaryKind::Tanh) * alpha;
}

Wire parametric_softplus(Wire x, double alpha, double beta) {
  return (x * beta).apply(UnaryKind::Softplus) * alpha;
}

struct Function {
  Name name;
  Wire (*apply)(Wire, double, double);
  /// Defaults, for the parameters that the function has.
  std::optional<double> alpha = {};
  std::optional<double> beta = {};
};

constexpr Function functions[] = {
    {"Affine", affine, 1, 0},
    {"Clip", clip, -infinity, infinity},
    {"Elu", activate<Kind::Elu>, 1},
    {"HardSigmoid", activate<Kind::HardSigmoid>, 0.2F, 0.5},
    {"LeakyRelu", activate<Kind::LeakyRelu>, 0.01F},
    {"ParametricSoftplus", parametric_softplus, 1, 1},
    {"Relu", activate<Kind::Relu>},
    {"ScaledTanh", scaled_tanh, 1, 1},
    {"Selu", activate<Kind::Selu>, 1.67326319F, 1.05070102F},
    {"Sigmoid", apply_unary<UnaryKind::Sigmoid>},
    {"Softplus", apply_unary<UnaryKind::Softplus>},
    {"Softsign", activate<Kind::Softsign>},
    {"Tanh", apply_unary<UnaryKind::Tanh>},
    {"ThresholdedRelu", activate<Kind::ThresholdedRelu>, 1},
};

bool same_but_for_case(Name a, Name b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), [](unsigned char x, unsigned char y) {
    return std::tolower(x) == std::tolower(y);
  });
}

double take_parameter(Reals& given, std::optional<double> fallback) {
  if (!fallback || given.empty()) {
    return fallback.value_or(0);
  }
  const double value = given.front();
  given.erase(given.begin());
  return value;
}

/// An op that is also in `functions`.
Outputs named(Node& node) {
  Reals alphas = node.reals("alpha");
  Reals betas = node.reals("beta");
  const NamedActivation activation(node.definition().op_type, alphas, betas);
  if (!alphas.empty() || !betas.empty()) {
    fail<UnsupportedError>("the attribute '{}' is not supported here",
                           alphas.empty() ? "beta" : "alpha");
  }
  return activation(node.input(0));
}

template <Kind kind>
Outputs plain(Node& node) {
  return activate<kind>(node.input(0));
}

Outputs celu(Node& node) {
  return activate<Kind::Celu>(node.input(0), node.real("alpha", 1));
}

Outputs selu(Node& node) {
  const bool old = node.opset() < 6;
  return activate<Kind::Selu>(node.input(0), node.real("alpha", old ? 1.6732F : 1.67326319F),
                              node.real("gamma", old ? 1.0507F : 1.05070102F));
}

Outputs gelu(Node& node) {
  const auto kind =
      node.choice<Kind>("approximate", {{"none", Kind::Gelu}, {"tanh", Kind::GeluTanh}});
  return node.input(0).apply(ir::Activation{kind});
}

template <Kind kind>
Outputs with_bias(Node& node) {
  return activate<kind>(plus_optional(node.input(0), node.optional_input(1)));
}

Wire swish_of(Wire x, double alpha) {
  return alpha == 1 ? activate<Kind::Silu>(x) : x * (x * alpha).apply(UnaryKind::Sigmoid);
}

Outputs swish(Node& node) {
  return swish_of(node.input(0), node.real("alpha", 1));
}

Outputs quick_gelu(Node& node) {
  return swish_of(node.input(0), node.real("alpha", 1.702F));
}

Outputs bias_split_gelu(Node& node) {
  const Wire x = node.input(0) + node.input(1);
  const Dim half = floor_div(x.size(-1), 2);
  return x.narrow(-1, 0, half) * activate<Kind::Gelu>(x.narrow(-1, half, half));
}

/// The bound as a double, if it is absent or a constant that a double holds exactly.
std::optional<double> clip_bound(Node& node, int input, Name attribute, double absent) {
  if (!node.has_input(input)) {
    return node.real(attribute, absent);
  }
  const Wire bound = node.input(input);
  const std::optional<double> value = ir::scalar_constant(node.graph(), bound.id());
  return value && (is_float(bound.dtype()) || std::abs(*value) < 0x1p53) ? value : std::nullopt;
}

Outputs clip_op(Node& node) {
  Wire x = node.input(0);
  const std::optional<double> low = clip_bound(node, 1, "min", -infinity);
  const std::optional<double> high = clip_bound(node, 2, "max", infinity);
  if (low && high) {
    return clip(x, *low, *high);
  }
  x = node.has_input(1) ? x.apply(BinaryKind::Max, node.input(1).item()) : x;
  return node.has_input(2) ? x.apply(BinaryKind::Min, node.input(2).item()) : x;
}

Outputs prelu(Node& node) {
  const Wire x = node.input(0);
  const Wire slope = node.input(1);
  // Before opset 7 a vector of slopes has one per channel.
  const bool per_channel = node.opset() < 7 && slope.rank() == 1 && x.rank() > 1;
  return x.apply(BinaryKind::PRelu, per_channel ? slope.along(1, x.rank()) : slope);
}

Outputs shrink(Node& node) {
  const Wire input = node.input(0);
  const Wire x = is_float(input.dtype()) ? input : input.cast(DType::Float64);
  const double limit = node.real("lambd", 0.5);
  const double bias = node.real("bias", 0);
  const Wire upper = where(x.scalar(limit) < x, x + -bias, x.scalar(0));
  return where(x < x.scalar(-limit), x + bias, upper).cast(input.dtype());
}

/// Before opset 13 these ops treat all axes from `axis` on as one.
Wire over_axis(Node& node, Wire (*function)(Wire x, int axis)) {
  const Wire x = node.input(0);
  const int axis = x.axis(node.integer("axis", node.opset() < 13 && x.rank() > 1 ? 1 : -1));
  if (node.opset() >= 13) {
    return function(x, axis);
  }
  const Wire rows = x.reshape(joined(x.sizes(0, axis), {product(x.sizes_from(axis))}));
  return function(rows, axis).reshape(x.shape());
}

template <bool log>
Outputs softmax(Node& node) {
  return over_axis(node, [](Wire x, int axis) { return x.apply(ir::Softmax{axis, log}); });
}

Outputs hardmax(Node& node) {
  return over_axis(node, [](Wire x, int axis) {
    const Wire winner = x.apply(ir::ArgReduce{ir::ReduceKind::Max, axis});
    return equal(winner, x.iota(x.size(axis)).along(axis, x.rank())).cast(x.dtype());
  });
}

/// The gate times input 1, which has its shape.
Wire gate_second_input(Node& node, Wire gate) {
  const Wire value = node.input(1).of_rank(gate.rank());
  for (int axis = 0; axis < gate.rank(); ++axis) {
    node.require_equal(value.size(axis), gate.size(axis), fmt::format("axis {} of B", axis));
  }
  return gate * value;
}

Outputs geglu(Node& node) {
  return gate_second_input(node, gelu(node).wires.front());
}

Outputs swiglu(Node& node) {
  return gate_second_input(node, swish(node).wires.front());
}

Outputs scaled_silu(Node& node) {
  const Wire x = node.input(0);
  const Wire scale = x.scalar(node.real("alpha", 1));
  return activate<Kind::Silu>(x *
                              (node.has_input(1) ? node.input(1).item().cast(x.dtype()) : scale));
}

constexpr OpEntry activation_table[] = {
    {"Affine", in_float32<named>},
    {"Celu", celu},
    {"Clip", clip_op},
    {"Elu", named},
    {"GeGLU", in_float32<geglu>},
    {"Gelu", gelu},
    {"HardSigmoid", named},
    {"HardSwish", plain<Kind::HardSwish>},
    {"Hardmax", hardmax},
    {"LeakyRelu", named},
    {"LogSoftmax", softmax<true>},
    {"Mish", plain<Kind::Mish>},
    {"PRelu", prelu},
    {"ParametricSoftplus", in_float32<named>},
    {"Relu", named},
    {"ScaledTanh", in_float32<named>},
    {"Selu", selu},
    {"Shrink", in_float32<shrink>},
    {"Softmax", softmax<false>},
    {"Softsign", named},
    {"SwiGLU", in_float32<swiglu>},
    {"Swish", in_float32<swish>},
    {"ThresholdedRelu", named},
    {"BiasGelu", in_float32<with_bias<Kind::Gelu>>, microsoft_domain},
    {"BiasSplitGelu", in_float32<bias_split_gelu>, microsoft_domain},
    {"FastGelu", in_float32<with_bias<Kind::GeluTanh>>, microsoft_domain},
    {"Gelu", plain<Kind::Gelu>, microsoft_domain},
    {"QuickGelu", in_float32<quick_gelu>, microsoft_domain},
    {"ScaledSiLU", in_float32<scaled_silu>, microsoft_domain},
};

}  // namespace

Wire clip(Wire x, double low, double high) {
  return low == -infinity && high == infinity ? x : activate<Kind::Clip>(x, low, high);
}

NamedActivation::NamedActivation(Name name, Reals& alphas, Reals& betas) {
  for (const Function& function : functions) {
    if (same_but_for_case(function.name, name)) {
      function_ = function.apply;
      alpha_ = take_parameter(alphas, function.alpha);
      beta_ = take_parameter(betas, function.beta);
      return;
    }
  }
  fail<ModelError>("'{}' is not a known activation", name);
}

Wire NamedActivation::operator()(Wire x) const {
  return function_(x, alpha_, beta_);
}

const OpTable activation_ops = activation_table;

}  // namespace offramp::onnx
