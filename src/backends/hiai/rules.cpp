// Core ops as HiAI's, each from the firmware version that the DDK's header gives for it.

#include "backends/hiai/target.hpp"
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
#include "support/ranges.hpp"
#include "tensor/convert.hpp"
#include "toolkits/whole_graph/checks.hpp"

namespace offramp::kirin {
namespace {

namespace op = hiai::op;
using graph_builder::Site;
using Emitter = Translator::Emitter;
using Facts = Target::Facts;
using Handles = Translator::Handles;
using Step = Translator::Step;

constexpr std::string_view version_300 = "100.300.010.011";
constexpr std::string_view version_310 = "100.310.010.013";
constexpr std::string_view version_320 = "100.320.010.010";
constexpr std::string_view version_320_22 = "100.320.010.022";
constexpr std::string_view version_500 = "100.500.010.010";
constexpr std::string_view version_600 = "100.600.020.100";

enum class Mode : std::uint8_t {
  Sigmoid = 0,
  Relu = 1,
  Tanh = 2,
  Elu = 4,
  Leaky = 5,
  Abs = 6,
  Softsign = 8,
  Softplus = 9,
  Relu6 = 14,
};

Handles result_of(const ge::Operator& last) {
  return {last.GetOutput(0)};
}

/// An operator with the node's first input as its `x`.
template <class Op>
Op start(const Step& step) {
  return step.target.add<Op>().set_input_x(step.input());
}

std::int64_t axis_among_four(const Site& site, int axis) {
  return axis + 4 - site.rank();
}

Shape with_leading(std::int64_t value, Shape sizes) {
  sizes.insert(sizes.begin(), 4 - sizes.size(), value);
  return sizes;
}

/// Top, bottom, left, right.
Shape pads_of(const ir::Window& window) {
  return {window.pads_before[0].value(), window.pads_after[0].value(),
          window.pads_before[1].value(), window.pads_after[1].value()};
}

template <class Op>
Emitter of_one(const Facts& facts, std::string_view since) {
  facts.require(since);
  return [](const Step& step) { return result_of(start<Op>(step)); };
}

template <class Op>
Emitter of_two(const Facts& facts, std::string_view since) {
  facts.require(since);
  return [](const Step& step) {
    return result_of(step.target.add<Op>().set_input_x1(step.input(0)).set_input_x2(step.input(1)));
  };
}

Emitter in_mode(Mode mode, double parameter = 0) {
  return [=](const Step& step) {
    auto function = start<op::Activation>(step).set_attr_mode(static_cast<std::int64_t>(mode));
    return result_of(mode == Mode::Leaky
                         ? function.set_attr_negative_slope(static_cast<float>(parameter))
                         : function.set_attr_coef(static_cast<float>(parameter)));
  };
}

template <class Op>
Op convolve(const Step& step, const ir::Window& window) {
  Op made = start<Op>(step)
                .set_input_filter(step.input(1))
                .set_attr_strides(window.strides)
                .set_attr_dilations(window.dilations);
  if (step.has_input(2)) {
    made.set_input_bias(step.target.literal(*step.graph.constant(step.node.input(2))));
  }
  return made;
}

Emitter conv(const Site& site, const ir::Conv& own, const Facts& /*facts*/) {
  site.require_planar(own.window, false);
  site.require_constants_from(1);
  return [own](const Step& step) {
    // On the NPU, the depthwise operator takes no explicit padding.
    if (graph_builder::is_depthwise(step.graph, step.node, own.groups)) {
      return result_of(
          convolve<op::ConvolutionDepthwise>(step, own.window).set_attr_pad_mode("VALID"));
    }
    return result_of(convolve<op::Convolution>(step, own.window)
                         .set_attr_pads(pads_of(own.window))
                         .set_attr_groups(own.groups));
  };
}

Emitter pool(const Site& site, const ir::Pool& own, const Facts& /*facts*/) {
  site.require_planar(own.window, true);
  const bool is_max = own.kind == ir::PoolKind::Max;
  const Dims none(2, 0);
  Site::require(!own.ceil_mode &&
                    (is_max || (own.window.pads_before == none && own.window.pads_after == none)),
                "it does not say whether its averages count the padding");
  return [is_max, window = own.window](const Step& step) {
    return result_of(start<op::PoolingD>(step)
                         .set_attr_mode(is_max ? 0 : 1)
                         .set_attr_window(window.kernel)
                         .set_attr_stride(window.strides)
                         .set_attr_pad(pads_of(window)));
  };
}

Emitter dense(const Site& site, const graph_builder::Dense& /*own*/, const Facts& /*facts*/) {
  site.require_constants_from(1);
  return [](const Step& step) {
    Target& target = step.target;
    const Tensor& weights = *step.graph.constant(step.node.input(1));
    const std::int64_t width = weights.shape()[0];
    const std::int64_t depth = weights.shape()[1];
    const Target::Handle rows =
        target.reshape(step.input(), {element_count(step.shape()) / depth, depth, 1, 1});
    auto layer = target.add<op::FullyConnection>()
                     .set_input_x(rows)
                     .set_input_w(target.literal(weights.reshaped({width, depth, 1, 1})))
                     .set_attr_num_output(width);
    if (step.has_input(2)) {
      layer.set_input_b(target.literal(*step.graph.constant(step.node.input(2))));
    }
    return Handles{target.reshape(layer.GetOutput(0), step.result_shape())};
  };
}

Emitter matmul(const Site& /*site*/, const ir::MatMul& /*own*/, const Facts& facts) {
  return of_two<op::BatchMatMul>(facts, version_320);
}

Emitter unary(const Site& site, const ir::Unary& own, const Facts& facts) {
  using enum ir::UnaryKind;
  switch (own.kind) {
    case Abs: return in_mode(Mode::Abs);
    case Sigmoid: return in_mode(Mode::Sigmoid);
    case Softplus: return in_mode(Mode::Softplus);
    case Tanh: return in_mode(Mode::Tanh);
    case Neg: return of_one<op::Neg>(facts, version_310);
    case Sqrt: return of_one<op::Sqrt>(facts, version_310);
    case Exp: return of_one<op::Exp>(facts, version_310);
    case Log: return of_one<op::Log>(facts, version_310);
    case Erf: return of_one<op::Erf>(facts, version_500);
    default: site.refuse_kind(to_string(own.kind));
  }
}

Emitter binary(const Site& site, const ir::Binary& own, const Facts& facts) {
  using enum ir::BinaryKind;
  switch (own.kind) {
    case Add: return of_two<op::Add>(facts, version_300);
    case Mul: return of_two<op::Mul>(facts, version_300);
    case Sub: return of_two<op::Sub>(facts, version_310);
    case Div: return of_two<op::RealDiv>(facts, version_310);
    case Min: return of_two<op::Minimum>(facts, version_310);
    case Max: return of_two<op::Maximum>(facts, version_310);
    default: site.refuse_kind(to_string(own.kind));
  }
}

/// The core expands the others. The DDK does not say which GELU or hard sigmoid its modes are.
Emitter activation(const Site& site, const ir::Activation& own, const Facts& facts) {
  using enum ir::ActivationKind;
  if (own.kind == Clip && own.alpha == 0 && own.beta == 6) {
    return in_mode(Mode::Relu6);
  }
  switch (own.kind) {
    case Relu: return in_mode(Mode::Relu);
    case LeakyRelu: return in_mode(Mode::Leaky, own.alpha);
    case Elu: return in_mode(Mode::Elu, own.alpha);
    case Softsign: return in_mode(Mode::Softsign);
    case HardSwish: return of_one<op::HardSwish>(facts, version_320_22);
    case Silu: return of_one<op::Swish>(facts, version_600);
    default: site.refuse_kind(to_string(own.kind));
  }
}

template <class Op>
Emitter reduce_by(const Facts& facts, std::string_view since, const Shape& axes) {
  facts.require(since);
  return [axes](const Step& step) {
    return result_of(
        start<Op>(step).set_input_axes(step.target.int32_list(axes)).set_attr_keep_dims(true));
  };
}

Emitter reduce(const Site& site, const ir::Reduce& own, const Facts& facts) {
  const auto axes =
      transformed<Shape>(own.axes, [&](const int axis) { return axis_among_four(site, axis); });
  if (own.kind == ir::ReduceKind::Mean && axes == Shape{2, 3}) {
    return [](const Step& step) {
      return result_of(start<op::PoolingD>(step).set_attr_mode(1).set_attr_global_pooling(true));
    };
  }
  switch (own.kind) {
    case ir::ReduceKind::Sum: return reduce_by<op::ReduceSum>(facts, version_310, axes);
    case ir::ReduceKind::Mean: return reduce_by<op::ReduceMean>(facts, version_320, axes);
    case ir::ReduceKind::Max: return reduce_by<op::ReduceMax>(facts, version_320, axes);
    default: site.refuse_kind(to_string(own.kind));
  }
}

Emitter softmax(const Site& site, const ir::Softmax& own, const Facts& /*facts*/) {
  Site::require(!own.log, "it has no logarithmic Softmax");
  return [axis = axis_among_four(site, own.axis)](const Step& step) {
    return result_of(start<op::Softmax>(step).set_attr_axis(axis));
  };
}

Emitter concat(const Site& site, const ir::Concat& own, const Facts& /*facts*/) {
  return [axis = axis_among_four(site, own.axis)](const Step& step) {
    const Handles parts = step.inputs();
    auto whole = step.target.add<op::ConcatD>();
    whole.create_dynamic_input_x(parts.size())
        .set_attr_concat_dim(axis)
        .set_attr_N(std::ssize(parts));
    // Inputs count from 1.
    for (unsigned number = 1; number <= parts.size(); ++number) {
      whole.set_dynamic_input_x(number, parts[number - 1]);
    }
    return result_of(whole);
  };
}

Emitter split(const Site& site, const graph_builder::Split& own, const Facts& /*facts*/) {
  return [count = own.parts, axis = axis_among_four(site, own.axis)](const Step& step) {
    auto cut = start<op::SplitD>(step).set_attr_split_dim(axis).set_attr_num_split(count);
    cut.create_dynamic_output_y(count);
    Handles parts;
    for (unsigned number = 0; number < count; ++number) {
      parts.push_back(cut.GetOutput(number));
    }
    return parts;
  };
}

Emitter reshape(const Site& /*site*/, const ir::Reshape& /*own*/, const Facts& /*facts*/) {
  return [](const Step& step) {
    return Handles{step.target.reshape(step.input(), step.result_shape())};
  };
}

Emitter transpose(const Site& site, const ir::Transpose& own, const Facts& /*facts*/) {
  Shape order = {0, 1, 2, 3};
  for (int axis = 0; axis < site.rank(); ++axis) {
    order[axis_among_four(site, axis)] = axis_among_four(site, own.order[axis]);
  }
  return [order](const Step& step) {
    return result_of(start<op::Permute>(step).set_attr_order(order));
  };
}

Emitter slice(const Site& site, const ir::Slice& own, const Facts& facts) {
  facts.require(version_500);
  Site::require(own.steps == Shape(site.rank(), 1), "its slices have no steps");
  return [starts = own.starts](const Step& step) {
    const Shape begin = with_leading(0, *constants_of(starts));
    Shape end = four_axes(step.result_shape());
    for (int axis = 0; axis < 4; ++axis) {
      end[axis] += begin[axis];
    }
    return result_of(start<op::StridedSliceV2>(step)
                         .set_input_begin(step.target.int32_list(begin))
                         .set_input_end(step.target.int32_list(end))
                         .set_input_axes(step.target.int32_list({0, 1, 2, 3}))
                         .set_input_strides(step.target.int32_list({1, 1, 1, 1})));
  };
}

Emitter broadcast(const Site& /*site*/, const ir::Broadcast& /*own*/, const Facts& facts) {
  facts.require(version_500);
  return [](const Step& step) {
    return result_of(start<op::BroadcastTo>(step).set_input_shape(
        step.target.int32_list(four_axes(step.result_shape()))));
  };
}

Emitter pad(const Site& site, const ir::Pad& own, const Facts& facts) {
  facts.require(version_320);
  return [own, fill = graph_builder::constant_fill(site, own)](const Step& step) {
    Shape amounts(2 * (4 - step.rank()), 0);
    for (int axis = 0; axis < step.rank(); ++axis) {
      amounts.insert(amounts.end(), {own.before[axis].value(), own.after[axis].value()});
    }
    return result_of(
        start<op::PadV2>(step)
            .set_input_paddings(step.target.literal(from_ints(DType::Int32, {4, 2}, amounts)))
            .set_input_constant_values(
                step.target.literal(from_doubles(DType::Float32, {1}, {&fill, 1}))));
  };
}

template <class Op>
Emitter resize_by(const Facts& facts, std::string_view since, graph_builder::PlainResize how) {
  facts.require(since);
  return [how](const Step& step) {
    return result_of(
        start<Op>(step)
            .set_input_size(step.target.int32_list(ir::spatial_axes(step.result_shape())))
            .set_attr_align_corners(how.align_corners)
            .set_attr_half_pixel_centers(how.half_pixel_centers));
  };
}

Emitter resize(const Site& site, const ir::Resize& own, const Facts& facts) {
  const graph_builder::PlainResize how = graph_builder::plain_resize(site, own);
  return how.is_nearest ? resize_by<op::ResizeNearestNeighborV2>(facts, version_500, how)
                        : resize_by<op::ResizeBilinearV2>(facts, version_320, how);
}

void check_node(const Site& site) {
  constexpr std::array dtypes = {DType::Float32};
  whole_graph::require_types(site.graph, site.node, dtypes, 4);
}

constexpr Translator::Rule rules[] = {
    Translator::rule<ir::Activation, activation>(),
    Translator::rule<ir::Binary, binary>(),
    Translator::rule<ir::Broadcast, broadcast>(),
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
    Translator::rule<graph_builder::Split, split>(),
};

constexpr graph_builder::Quirks quirks = {.equal_batches = true,
                                          .planar_windows = true,
                                          .plain_pools = true,
                                          .unpadded_averages = true,
                                          .unpadded_depthwise = true,
                                          .no_prelu = true,
                                          .has_dense = true,
                                          .has_split = true};

}  // namespace

Translator translator_for(const std::string& firmware) {
  return {rules, quirks, check_node, {firmware}};
}

}  // namespace offramp::kirin
