#include "backends/cpu/ops/conv.hpp"
#include "backends/cpu/quantized/integer_layer.hpp"
#include "tensor/convert.hpp"

// The float kernel does the multiplying here. Its operands are whole numbers and its sums stay
// below 2^24, so they are as exact as in integers, and no instruction on bytes is faster.

namespace offramp::cpu {
namespace {

constexpr Index max_exact_taps = (Index{1} << 24) / (255 * 255);

/// Each thread keeps the lines under its window as floats.
class IntegerDepthwiseStep {
 public:
  IntegerDepthwiseStep(Planner& planner, const ir::Node& node, const IntegerLayer& layer,
                       const Panels& weights)
      : channels_(std::ssize(layer.weights.scales)),
        stride_(round_up(channels_, planner.target().kernels->lanes)),
        conv_{.geometry = WindowGeometry(layer.conv->window, planner.bindings(),
                                         planner.shape(node.inputs[IntegerLayer::Data]),
                                         planner.shape(node.output())),
              .in_channels = channels_,
              .out_channels = channels_,
              .is_depthwise = true,
              .may_use_winograd = false,
              .weights = weights,
              .epilogue = {},
              .in = {{}, stride_},
              .is_in_cache = true},
        scales_(layer.weights.scales.data()),
        encoding_(PlannedEncoding::of(planner, layer.input, node.inputs[IntegerLayer::Scale],
                                      node.inputs[IntegerLayer::Zero])),
        in_(planner.matrix_input(node.inputs[IntegerLayer::Data], order_of(layer))),
        out_(planner, node, layer.result, layer.epilogue, order_of(layer)),
        slots_(std::clamp<Index>(conv_.geometry.y.input, 1, conv_.geometry.y.extent())),
        held_(planner.workspace(slots_ * sizeof(Index))),
        lines_(planner.workspace(slots_ * conv_.geometry.x.input * stride_ * sizeof(float))),
        sums_(planner.workspace((conv_.geometry.x.output * stride_ + max_lanes) * sizeof(float))) {}

  void operator()(const Frame& frame) const {
    const WindowGeometry& geometry = conv_.geometry;
    for (int thread = 0; thread < frame.target().threads; ++thread) {
      std::fill_n(frame.at<Index>(held_, thread), slots_, -1);
    }
    const Encoding encoding = encoding_.read(frame);
    const SumWriter out = out_.writer(frame);
    const Index cost = geometry.x.output * channels_ * geometry.taps() / 4;
    frame.for_ranges(geometry.output_lines(), cost, [&](Index begin, Index end, int thread) {
      const auto input_line = [&](Index line) { return decoded(frame, encoding, line, thread); };
      float* sums = frame.at(sums_, thread);
      for (Index line = begin; line < end; ++line) {
        compute_depthwise_line(frame, conv_, line, {0, channels_}, input_line, sums, stride_);
        Rescaling block{.real_sums = sums,
                        .sums_stride = stride_,
                        .rows = geometry.x.output,
                        .columns = channels_,
                        .input_scale = encoding.scale,
                        .weight_scales = scales_};
        out.write(block, sums, line * geometry.x.output, 0);
      }
    });
  }

 private:
  static AxisOrder order_of(const IntegerLayer& layer) {
    return channels_last(layer.conv->window.rank() + 2);
  }

  /// An input line less its zero point.
  const float* decoded(const Frame& frame, Encoding encoding, Index line, int thread) const {
    const Index width = conv_.geometry.x.input;
    const Index slot = divide(line, slots_).remainder;
    float* floats = frame.at(lines_, thread) + slot * width * stride_;
    if (std::exchange(frame.at<Index>(held_, thread)[slot], line) != line) {
      encoding.scale = 1;
      frame.target().integer_kernels->decode(
          {frame.at<Byte>(in_.location) + line * width * in_.stride, in_.stride, floats, stride_,
           width, channels_, encoding});
    }
    return floats;
  }

  Index channels_;
  /// From pixel to pixel, among the floats.
  Index stride_;
  ConvPlan conv_;
  const float* scales_;
  PlannedEncoding encoding_;
  Matrix in_;
  IntegerOutput out_;
  Index slots_;
  /// Which line is in each slot.
  Workspace held_;
  Workspace lines_;
  Workspace sums_;
};

Tensor centered_floats(const IntegerLayer& layer) {
  Tensor floats = cast(layer.weights.values, DType::Float32);
  const std::span<float> values = floats.data<float>();
  const Index taps = layer.depth();
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] -= static_cast<float>(layer.weights.zero_points[i / taps]);
  }
  return floats;
}

}  // namespace

bool suits_integer_depthwise(const IntegerLayer& layer) {
  const Shape& shape = layer.weights.values.shape();
  return layer.conv && layer.conv->window.rank() <= 2 && layer.result != DType::Int32 &&
         is_depthwise(*layer.conv, shape[1] * layer.conv->groups, shape[0]) &&
         layer.depth() <= max_exact_taps;
}

PlanFunction lower_integer_depthwise(IntegerLayer layer, const Processor& target,
                                     WeightStore& store) {
  const auto arrange = [&](const Shape& shape, const Strides& /*strides*/) {
    return arrange_depthwise(*target.kernels, layer.depth(), shape[0]);
  };
  const Weights weights(store.add(centered_floats(layer), {arrange}, {}));
  layer.weights.values = {};
  return [layer = std::move(layer), weights](Planner& planner, const ir::Node& node) {
    planner.add(
        "conv depthwise int8",
        IntegerDepthwiseStep(planner, node, layer, weights.plan(planner, ir::ValueId::None)));
  };
}

}  // namespace offramp::cpu
