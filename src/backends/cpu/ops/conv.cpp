#include "backends/cpu/ops/conv.hpp"

#include "backends/cpu/engine/copy.hpp"

namespace offramp::cpu {
namespace {

/// The weights are row-major [O, C / groups, kernel...].
Arrangement arrange_weights(const Processor& target, const ir::Conv& conv, const Shape& shape) {
  const Kernels& kernels = *target.kernels;
  const Index taps = element_count(conv.window.kernel);
  if (is_depthwise(conv, shape[1] * conv.groups, shape[0])) {
    return arrange_depthwise(kernels, taps, shape[0]);
  }
  Arrangement groups = arrange_groups(kernels, conv, shape);
  groups.layout = may_use_winograd(target, conv) ? for_winograd(groups.layout) : groups.layout;
  return groups;
}

Weights lower_weights(Lowering& lowering) {
  const ir::Conv& conv = *lowering.op().as<ir::Conv>();
  lowering.require_float32();
  require_supported(conv.window);
  const auto arrange = [target = lowering.target(), conv](const Shape& shape,
                                                          const Strides& /*strides*/) {
    return arrange_weights(target, conv, shape);
  };
  // Groups no wider than a vector have kernels of their own, as has Winograd's algorithm.
  const bool is_product = conv.groups == 1
                              ? !may_use_winograd(lowering.target(), conv)
                              : lowering.input_type(1).shape[1].lower_bound() > max_lanes;
  return lowering.weights(1, {arrange, true, is_product});
}

bool merges_taps(const ConvPlan& conv) {
  const WindowGeometry::Axis& x = conv.geometry.x;
  const auto pads = [](const WindowGeometry::Axis& axis) {
    return axis.before >= 0 && axis.after >= 0;
  };
  return !conv.is_depthwise && conv.weights.layout.matrices == 1 &&
         conv.in_channels < few_channels && x.kernel > 1 && x.dilation == 1 && pads(x) &&
         pads(conv.geometry.y) && pads(conv.geometry.z);
}

}  // namespace

Arrangement arrange_groups(const Kernels& kernels, const ir::Conv& conv, const Shape& shape) {
  const Index taps = element_count(conv.window.kernel);
  const Index columns = shape[0] / conv.groups;
  return {PanelLayout::of(kernels, conv.groups, taps, shape[1], columns),
          {.segment = 1, .depth = taps, .column = shape[1] * taps},
          all_offsets({conv.groups}, {columns * shape[1] * taps})};
}

Arrangement arrange_depthwise(const Kernels& kernels, Index taps, Index channels) {
  PanelLayout layout = PanelLayout::of(kernels, 1, 1, taps, channels);
  layout.panel_width = layout.padded(channels);
  return {layout, {.depth = 1, .column = taps}, {0}};
}

Matrix plan_padded_image(Planner& planner, ir::ValueId input, Location filler,
                         WindowGeometry& geometry, ImageOrder order) {
  const View image = planner.layout().input(input);
  const std::array axes{&geometry.x, &geometry.y, &geometry.z};
  Shape shape = image.shape;
  Shape start(image.rank(), 0);
  for (int i = image.rank() - 1; i >= 2; --i) {
    WindowGeometry::Axis& axis = *axes[image.rank() - 1 - i];
    start[i] = axis.before;
    shape[i] = axis.input += std::exchange(axis.before, 0) + std::exchange(axis.after, 0);
  }
  const View padded = planner.temporary(image.dtype, shape, order(image.rank()));
  View inside = padded;
  for (int i = 2; i < image.rank(); ++i) {
    inside = narrowed(inside, i, start[i], image.shape[i]);
  }
  plan_border(planner, filler, padded, start, image.shape);
  plan_copy(planner, image, inside);
  return {padded.location, shape[1]};
}

ConvLayer::ConvLayer(Lowering& lowering)
    : conv_(*lowering.op().as<ir::Conv>()),
      input_shape_(lowering.input_type(0).shape),
      output_shape_(lowering.output_type().shape),
      weights_(lower_weights(lowering)),
      epilogue_(lowering.epilogue()) {}

ConvPlan ConvLayer::plan(Planner& planner, std::span<const ir::ValueId> inputs) const {
  const Shape input = planner.bindings()(input_shape_);
  const Shape output = planner.bindings()(output_shape_);
  const ir::ValueId bias = inputs.size() > 2 ? inputs[2] : ir::ValueId::None;
  return {.geometry = WindowGeometry(conv_.window, planner.bindings(), input, output),
          .in_channels = input[1],
          .out_channels = output[1],
          .is_depthwise = is_depthwise(conv_, input[1], output[1]),
          .may_use_winograd = may_use_winograd(planner.target(), conv_),
          .weights = weights_.plan(planner, inputs[1]),
          .epilogue = epilogue_.plan(planner, bias, epilogue_operands(inputs),
                                     channels_last(static_cast<int>(output.size())))};
}

void plan_conv_input(Planner& planner, ir::ValueId input, ConvPlan& conv) {
  if (!merges_taps(conv)) {
    conv.in =
        planner.matrix_input(input, channels_last(static_cast<int>(planner.shape(input).size())));
    return;
  }
  conv.in = plan_padded_image(planner, input, {}, conv.geometry);
  const Index merged = std::exchange(conv.geometry.x.kernel, 1);
  conv.weights.layout.segments /= merged;
  conv.weights.layout.depth *= merged;
}

PlanFunction lower_conv(Lowering& lowering) {
  if (has_typed_product(lowering.input_type(0).dtype)) {
    return lower_typed_conv(lowering);
  }
  return [layer = ConvLayer(lowering), order = channels_last(lowering.output_type().rank())](
             Planner& planner, const ir::Node& node) {
    ConvPlan conv = layer.plan(planner, node.inputs);
    plan_conv_input(planner, node.inputs[0], conv);
    const Matrix out = planner.matrix_output(node.output(), order);
    const auto algorithm = conv.is_depthwise || has_narrow_groups(conv) ? plan_depthwise
                           : suits_winograd(conv)                       ? plan_winograd
                                                                        : plan_direct;
    algorithm(planner, std::move(conv), out);
  };
}

}  // namespace offramp::cpu
