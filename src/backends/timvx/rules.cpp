// Core ops as TIM-VX's. There an axis `a` is `rank - 1 - a`, and a pair is {width, height}.

#include <tim/vx/ops/activations.h>
#include <tim/vx/ops/clip.h>
#include <tim/vx/ops/concat.h>
#include <tim/vx/ops/conv2d.h>
#include <tim/vx/ops/elementwise.h>
#include <tim/vx/ops/erf.h>
#include <tim/vx/ops/fullyconnected.h>
#include <tim/vx/ops/matmul.h>
#include <tim/vx/ops/pad_v2.h>
#include <tim/vx/ops/pool2d.h>
#include <tim/vx/ops/reduce.h>
#include <tim/vx/ops/reshape.h>
#include <tim/vx/ops/resize.h>
#include <tim/vx/ops/simple_operations.h>
#include <tim/vx/ops/slice.h>
#include <tim/vx/ops/softmax.h>
#include <tim/vx/ops/tile.h>
#include <tim/vx/ops/transpose.h>

#include <cmath>
#include <limits>

#include "backends/timvx/target.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/softmax.hpp"
#include "ir/ops/views.hpp"
#include "toolkits/whole_graph/checks.hpp"

namespace offramp::timvx {
namespace {

namespace ops = vx::ops;
using graph_builder::Site;
using Emitter = Translator::Emitter;
using Facts = Target::Facts;
using Handles = Translator::Handles;
using Step = Translator::Step;

constexpr int max_rank = 4;

/// One op from `operands` to the node's result.
template <class Op, class... Args>
Handles finish(const Step& step, const Handles& operands, const Args&... arguments) {
  return {step.target.add<Op>(operands, step.target.result(step), arguments...)};
}

/// One op on all the node's inputs.
template <class Op, class... Args>
Emitter emit(const Args&... arguments) {
  return [=](const Step& step) { return finish<Op>(step, step.inputs(), arguments...); };
}

Handles finish_by_reshape(const Step& step) {
  return finish<ops::Reshape>(step, step.inputs(), reversed(step.result_shape()));
}

/// A tensor inside a step, of the shape of its result.
Target::Handle partial_result(const Step& step, const Target::Handle& like) {
  return step.target.like(like, step.result_shape());
}

/// NaN where `x`, input 0, is NaN, and zero elsewhere. The driver's maxima and minima skip NaN, so
/// this is summed over the same elements and added to them.
Target::Handle nan_of(const Step& step, const Target::Handle& x) {
  return step.target.add<ops::Clip>({x}, step.target.like(x, step.shape()), 0.0F, 0.0F);
}

std::array<std::uint32_t, 2> pair_of(const Shape& sizes) {
  return {static_cast<std::uint32_t>(sizes[1]), static_cast<std::uint32_t>(sizes[0])};
}

/// Left, right, top, bottom.
std::array<std::uint32_t, 4> pads_of(const ir::Window& window) {
  const auto before = pair_of(*constants_of(window.pads_before));
  const auto after = pair_of(*constants_of(window.pads_after));
  return {before[0], after[0], before[1], after[1]};
}

Emitter conv(const Site& site, const ir::Conv& op, const Facts& /*facts*/) {
  site.require_planar(op.window, false);
  site.require_constants_from(1);
  // The driver crashes on some of the other grouped convolutions.
  const bool is_depthwise = graph_builder::is_depthwise(site.graph, site.node, op.groups);
  Site::require(op.groups == 1 || (is_depthwise && site.type(1).shape[0] == op.groups &&
                                   op.window.dilations == Shape{1, 1}),
                "its groups have one channel each, and no dilation");
  Site::require(!is_depthwise || site.integers() != nullptr || op.window.kernel[1] == 1 ||
                    site.type(0).shape[3] != 1,
                "it gets float depthwise convolutions of an image with one column wrong");
  return [window = op.window, multiplier = is_depthwise ? 1 : 0](const Step& step) {
    return finish<ops::Conv2d>(step, step.inputs(), pads_of(window), pair_of(window.strides),
                               pair_of(window.dilations), multiplier);
  };
}

/// Here and in `reduce`, a pool that changes nothing is a Reshape: the driver may drop such a pool
/// and leave its result unwritten.
Emitter pool(const Site& site, const ir::Pool& op, const Facts& /*facts*/) {
  site.require_planar(op.window, true);
  Site::require(!op.ceil_mode, "its averages cannot count the padding but not the overhang");
  const vx::PoolType type = op.kind == ir::PoolKind::Max ? vx::PoolType::MAX
                            : op.count_padding           ? vx::PoolType::AVG
                                                         : vx::PoolType::AVG_ANDROID;
  return [type, window = op.window](const Step& step) {
    if (window.kernel == Shape{1, 1} && step.shape() == step.result_shape()) {
      return finish_by_reshape(step);
    }
    const auto add_pool = [&](vx::PoolType kind, const Target::Handle& x, Target::Handle result) {
      return step.target.add<ops::Pool2d>({x}, std::move(result), kind, pads_of(window),
                                          pair_of(window.kernel), pair_of(window.strides));
    };
    const Target::Handle x = step.input();
    if (type != vx::PoolType::MAX || step.integers() != nullptr) {
      return Handles{add_pool(type, x, step.target.result(step))};
    }
    return finish<ops::Add>(
        step, {add_pool(type, x, partial_result(step, x)),
               add_pool(vx::PoolType::AVG, nan_of(step, x), partial_result(step, x))});
  };
}

Emitter dense(const Site& site, const graph_builder::Dense& /*op*/, const Facts& /*facts*/) {
  site.require_constants_from(1);
  return [](const Step& step) {
    const Shape weights = step.shape(1);
    const auto width = static_cast<std::uint32_t>(weights[0]);
    Handles operands = step.inputs();
    if (step.rank() == 2) {
      return finish<ops::FullyConnected>(step, operands, 0U, width);
    }
    const Target& target = step.target;
    const Shape rows = {element_count(step.shape()) / weights[1], weights[1]};
    operands[0] =
        target.add<ops::Reshape>({operands[0]}, target.like(operands[0], rows), reversed(rows));
    const Target::Handle result = target.result(step);
    const Target::Handle flat =
        target.add<ops::FullyConnected>(operands, target.like(result, {rows[0], width}), 0U, width);
    return Handles{target.add<ops::Reshape>({flat}, result, reversed(step.result_shape()))};
  };
}

Emitter matmul(const Site& site, const ir::MatMul& /*op*/, const Facts& /*facts*/) {
  Site::require(site.rank() > 2, "it gets some products of two plain matrices wrong");
  return emit<ops::Matmul>();
}

Emitter unary(const Site& site, const ir::Unary& op, const Facts& /*facts*/) {
  using enum ir::UnaryKind;
  switch (op.kind) {
    case Abs: return emit<ops::Abs>();
    case Neg: return emit<ops::Neg>();
    case Floor: return emit<ops::Floor>();
    case Ceil: return emit<ops::Ceil>();
    case Sqrt: return emit<ops::Sqrt>();
    case Reciprocal: return emit<ops::Rcp>();
    case Exp: return emit<ops::Exp>();
    case Log: return emit<ops::Log>();
    case Erf: return emit<ops::Erf>();
    case Sigmoid: return emit<ops::Sigmoid>();
    case Tanh: return emit<ops::Tanh>();
    default: site.refuse_kind(to_string(op.kind));
  }
}

/// How often an input goes into the result along each axis.
std::vector<std::int32_t> repeats_of(const Step& step, int input) {
  Shape repeats = step.result_shape();
  for (int axis = 0; axis < step.rank(); ++axis) {
    repeats[axis] /= step.shape(input)[axis];
  }
  return reversed<std::int32_t>(repeats);
}

/// The driver's Div gives zeros where it should broadcast.
Handles divide(const Step& step) {
  Handles operands = step.inputs();
  for (const int i : {0, 1}) {
    if (step.shape(i) != step.result_shape()) {
      operands[i] = step.target.add<ops::Tile>({operands[i]}, partial_result(step, operands[i]),
                                               repeats_of(step, i));
    }
  }
  return finish<ops::Div>(step, operands);
}

/// The driver's Minimum and Maximum give their second operand if either is NaN.
template <class Op>
Handles extreme_of_two(const Step& step) {
  const auto has_no_nan = [&](int i) {
    const Tensor* constant = step.graph.constant(step.node.input(i));
    return constant != nullptr &&
           std::ranges::none_of(to_doubles(*constant), [](double it) { return std::isnan(it); });
  };
  const Handles operands = step.inputs();
  if (step.integers() != nullptr || has_no_nan(0)) {
    return finish<Op>(step, operands);
  }
  if (has_no_nan(1)) {
    return finish<Op>(step, {operands[1], operands[0]});
  }
  return finish<ops::Add>(step, {step.target.add<Op>(operands, partial_result(step, operands[0])),
                                 nan_of(step, operands[0])});
}

Emitter binary(const Site& site, const ir::Binary& op, const Facts& /*facts*/) {
  using enum ir::BinaryKind;
  switch (op.kind) {
    case Add: return emit<ops::Add>();
    case Sub: return emit<ops::Sub>();
    case Mul: return emit<ops::Multiply>();
    case Div: return divide;
    case Min: return extreme_of_two<ops::Minimum>;
    case Max: return extreme_of_two<ops::Maximum>;
    default: site.refuse_kind(to_string(op.kind));
  }
}

/// The driver's own overflows for the largest floats.
Handles float_hard_swish(const Step& step) {
  const Target::Handle x = step.input();
  return finish<ops::Multiply>(
      step, {x, step.target.add<ops::HardSigmoid>({x}, partial_result(step, x), 1.0F / 6, 0.5F)});
}

Emitter activation(const Site& site, const ir::Activation& op, const Facts& /*facts*/) {
  using enum ir::ActivationKind;
  // The driver turns the bounds of a Clip on integers into integers.
  const auto bounded = [&](double parameter) {
    const double largest =
        site.integers() != nullptr ? std::numeric_limits<float>::max() : HUGE_VAL;
    return static_cast<float>(std::clamp(parameter, -largest, largest));
  };
  const float alpha = bounded(op.alpha);
  const float beta = bounded(op.beta);
  switch (op.kind) {
    case Relu: return emit<ops::Relu>();
    case Clip: return alpha == 0 && beta == 6 ? emit<ops::Relu6>() : emit<ops::Clip>(alpha, beta);
    case LeakyRelu: return emit<ops::LeakyRelu>(alpha);
    case Elu: return emit<ops::Elu>(alpha);
    case HardSigmoid: return emit<ops::HardSigmoid>(alpha, beta);
    case HardSwish: return site.integers() != nullptr ? emit<ops::HardSwish>() : float_hard_swish;
    case Silu: return emit<ops::Swish>();
    case Gelu:
    case GeluTanh: return emit<ops::Gelu>(op.kind == GeluTanh);
    default: site.refuse_kind(to_string(op.kind));
  }
}

Emitter convert(const Site& site, const ir::Cast& /*op*/, const Facts& /*facts*/) {
  Site::require(site.integers() != nullptr, "it converts only to and from quantised integers");
  return emit<ops::DataConvert>();
}

Emitter mean_by_sum(const std::vector<std::int32_t>& axes) {
  return [axes](const Step& step) {
    const Target::Handle x = step.input();
    const Target::Handle sum =
        step.target.add<ops::ReduceSum>({x}, partial_result(step, x), axes, true);
    const std::int64_t count = element_count(step.shape()) / element_count(step.result_shape());
    return finish<ops::Multiply>(
        step, {sum, step.target.scalar(1.0F / static_cast<float>(count), step.rank())});
  };
}

template <class Op>
Emitter extreme_along(const std::vector<std::int32_t>& axes) {
  return [axes](const Step& step) {
    const Target::Handle x = step.input();
    if (step.integers() != nullptr) {
      return finish<Op>(step, {x}, axes, true);
    }
    const Target& target = step.target;
    return finish<ops::Add>(
        step, {target.add<Op>({x}, partial_result(step, x), axes, true),
               target.add<ops::ReduceSum>({nan_of(step, x)}, partial_result(step, x), axes, true)});
  };
}

/// The driver fails to compile some means, so they are pools or sums where they can be.
Emitter reduce(const Site& site, const ir::Reduce& op, const Facts& /*facts*/) {
  if (op.kind == ir::ReduceKind::Mean && site.rank() == 4 && op.axes == std::vector{2, 3}) {
    return [](const Step& step) {
      if (step.shape() == step.result_shape()) {
        return finish_by_reshape(step);
      }
      return finish<ops::Pool2d>(step, step.inputs(), vx::PoolType::AVG, vx::PadType::VALID,
                                 pair_of(ir::spatial_axes(step.shape())), pair_of({1, 1}));
    };
  }
  std::vector<std::int32_t> axes;
  for (const int axis : op.axes) {
    axes.insert(axes.begin(), site.rank() - 1 - axis);
  }
  switch (op.kind) {
    case ir::ReduceKind::Sum: return emit<ops::ReduceSum>(axes, true);
    case ir::ReduceKind::Mean:
      return site.integers() != nullptr ? emit<ops::ReduceMean>(axes, true) : mean_by_sum(axes);
    case ir::ReduceKind::Max: return extreme_along<ops::ReduceMax>(axes);
    case ir::ReduceKind::Min: return extreme_along<ops::ReduceMin>(axes);
    default: site.refuse_kind(to_string(op.kind));
  }
}

Emitter softmax(const Site& site, const ir::Softmax& op, const Facts& /*facts*/) {
  Site::require(!op.log, "it has no logarithmic Softmax");
  return emit<ops::Softmax>(1.0F, site.rank() - 1 - op.axis);
}

Emitter concat(const Site& site, const ir::Concat& op, const Facts& /*facts*/) {
  return emit<ops::Concat>(static_cast<std::uint32_t>(site.rank() - 1 - op.axis),
                           static_cast<int>(site.node.inputs.size()));
}

Emitter reshape(const Site& /*site*/, const ir::Reshape& /*op*/, const Facts& /*facts*/) {
  return finish_by_reshape;
}

Emitter transpose(const Site& site, const ir::Transpose& op, const Facts& /*facts*/) {
  std::vector<std::uint32_t> order;
  for (const int axis : op.order) {
    order.insert(order.begin(), site.rank() - 1 - axis);
  }
  return emit<ops::Transpose>(order);
}

Emitter slice(const Site& site, const ir::Slice& op, const Facts& /*facts*/) {
  Site::require(op.steps == Shape(site.rank(), 1), "its slices have no steps");
  return [starts = op.starts](const Step& step) {
    return finish<ops::Slice>(step, step.inputs(), 0U,
                              reversed<std::int32_t>(*constants_of(starts)),
                              reversed<std::int32_t>(step.result_shape()));
  };
}

Emitter broadcast(const Site& site, const ir::Broadcast& /*op*/, const Facts& /*facts*/) {
  Site::require(site.rank() == site.result_type().rank(), "it cannot broadcast to a higher rank");
  return
      [](const Step& step) { return finish<ops::Tile>(step, step.inputs(), repeats_of(step, 0)); };
}

Emitter pad(const Site& site, const ir::Pad& op, const Facts& /*facts*/) {
  return [op, fill = graph_builder::constant_fill(site, op)](const Step& step) {
    return finish<ops::PadV2>(step, {step.input()}, reversed(*constants_of(op.before)),
                              reversed(*constants_of(op.after)), static_cast<float>(fill));
  };
}

Emitter resize(const Site& site, const ir::Resize& op, const Facts& /*facts*/) {
  return [how = graph_builder::plain_resize(site, op)](const Step& step) {
    const Shape shape = step.result_shape();
    return finish<ops::Resize>(
        step, step.inputs(),
        how.is_nearest ? vx::ResizeType::NEAREST_NEIGHBOR : vx::ResizeType::BILINEAR, 0.0F,
        how.align_corners, how.half_pixel_centers, static_cast<int>(shape[2]),
        static_cast<int>(shape[3]));
  };
}

void check_node(const Site& site) {
  using enum DType;
  constexpr std::array dtypes = {Float32, Int8, UInt8, Int32};
  whole_graph::require_types(
      site.graph, site.node,
      std::span(dtypes).first(site.integers() != nullptr ? dtypes.size() : 1), max_rank);
}

constexpr Translator::Rule rules[] = {
    Translator::rule<ir::Activation, activation>(),
    Translator::rule<ir::Binary, binary>(),
    Translator::rule<ir::Broadcast, broadcast>(),
    Translator::rule<ir::Cast, convert>(),
    Translator::rule<ir::Concat, concat>(),
    Translator::rule<ir::Conv, conv>(),
    Translator::rule<ir::MatMul, matmul>(),
    Translator::rule<ir::Pad, pad>(),
    Translator::rule<ir::Pool, pool>(),
    Translator::rule<ir::Reduce, reduce>(),
    Translator::rule<ir::Reshape, reshape>(),
    Translator::rule<ir::Resize, resize>(),
    Translator::rule<ir::Slice, slice>(),
    Translator::rule<ir::Softmax, softmax>(),
    Translator::rule<ir::Transpose, transpose>(),
    Translator::rule<ir::Unary, unary>(),
    Translator::rule<graph_builder::Dense, dense>(),
};

constexpr auto integer_ops = std::to_array<std::string_view>(
    {"Activation", "Binary", "Concat", "Conv", "Dense", "Pool", "Reduce", "Reshape", "Resize",
     "Slice", "Softmax", "Transpose", "Unary"});

}  // namespace

const Translator& translator() {
  static const Translator instance(rules,
                                   {.equal_ranks = true,
                                    .equal_batches = true,
                                    .planar_windows = true,
                                    .plain_pools = true,
                                    .no_prelu = true,
                                    .has_dense = true,
                                    .integer_ops = integer_ops},
                                   check_node, {});
  return instance;
}

}  // namespace offramp::timvx
