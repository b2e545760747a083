#include "backends/cpu/quantized/integer_layer.hpp"

#include <cstring>

#include "backends/cpu/ops/conv.hpp"
#include "backends/cpu/quantized/integer_product.hpp"

namespace offramp::cpu {
namespace {

/// Joins groups that are narrower than a vector, giving each output no weight for the other
/// groups' inputs. The weights are contiguous.
void widen_groups(IntegerLayer& layer, Index lanes) {
  const Tensor narrow = layer.weights.values;
  const Index groups = layer.conv->groups;
  const Index columns = narrow.shape()[0] / groups;
  Index joined = std::min(divide_up(lanes, columns), groups);
  while (groups % joined != 0) {
    --joined;
  }
  const Index depth = layer.depth();
  if (joined == 1 || depth > 1024) {
    return;
  }
  Shape shape = narrow.shape();
  shape[1] *= joined;
  layer.weights.values = Tensor(narrow.dtype(), shape);
  for (Index output = 0; output < shape[0]; ++output) {
    std::byte* row = layer.weights.values.bytes() + output * joined * depth;
    std::fill_n(row, joined * depth, static_cast<std::byte>(layer.weights.zero_points[output]));
    std::copy_n(narrow.bytes() + output * depth, depth, row + output / columns % joined * depth);
  }
  layer.conv->groups /= joined;
}

/// Whether each row of taps is one segment, over a copy of the image with its padding.
bool merges_taps(const ir::Conv& conv, Index channels) {
  const ir::Window& window = conv.window;
  return conv.groups == 1 && channels < few_channels && window.kernel.back() > 1 &&
         window.dilations.back() == 1 && never_crops(window);
}

/// The weights of a Conv are row-major.
ByteArrangement arrange_bytes(const IntegerKernels& kernels, const std::optional<ir::Conv>& conv,
                              const Shape& shape, const Strides& strides) {
  const std::size_t depth_axis = conv ? 1 : shape.size() - 2;
  const Index channels = shape[depth_axis];
  const Index taps = conv ? element_count(conv->window.kernel) : 1;
  const Index merged = conv && merges_taps(*conv, channels) ? conv->window.kernel.back() : 1;
  const Index matrices = conv ? conv->groups : element_count(Shape(shape.begin(), shape.end() - 2));
  const Index columns = conv ? shape[0] / matrices : shape.back();
  ByteArrangement arrangement{
      .layout = {matrices, taps / merged, divide_up(merged * channels, quad), columns,
                 kernels.lanes, kernels.panel_width},
      .depth = merged * channels,
      .matrix_stride = columns * taps * channels,
      .column_stride = conv ? taps * channels : strides.back()};
  arrangement.offsets = all_offsets({taps, channels}, {1, conv ? taps : strides[depth_axis]});
  return arrangement;
}

void flip_top_bits(const Byte* from, Index count, Byte* to) {
  Index done = 0;
  for (std::uint64_t word = 0; done + 8 <= count; done += 8) {
    std::memcpy(&word, from + done, sizeof(word));
    word ^= 0x8080'8080'8080'8080U;
    std::memcpy(to + done, &word, sizeof(word));
  }
  std::transform(from + done, from + count, to + done, [](Byte bits) { return bits ^ 0x80U; });
}

/// Adds a step that flips the top bits, which makes unsigned bytes of signed ones.
Matrix plan_unsigned(Planner& planner, const Matrix& in, Index rows, Index columns) {
  const Matrix out{planner.layout().scratch(checked_multiply(rows, columns)), columns};
  planner.add("flip signs", [=](const Frame& frame) {
    frame.for_ranges(rows, columns, [&](Index begin, Index end, int /*thread*/) {
      // The rows of an image may be as short as three bytes.
      const Index joined = in.stride == columns ? end - begin : 1;
      for (Index row = begin; row < end; row += joined) {
        flip_top_bits(frame.at<Byte>(in.location) + row * in.stride, joined * columns,
                      frame.at<Byte>(out.location) + row * columns);
      }
    });
  });
  return out;
}

struct LoweredLayer {
  void operator()(Planner& planner, const ir::Node& node) const {
    const int rank = static_cast<int>(planner.shape(node.output()).size());
    const AxisOrder order = layer.conv ? channels_last(rank) : row_major(rank);
    PlannedBytes weights = constant ? constant->plan() : plan_weights(planner, node);
    ByteRows in = plan_input(planner, node, order);
    if (!layer.conv && weights.layout.matrices > 1) {
      in.is_batch = true;
      in.rows /= weights.layout.matrices;
    }
    IntegerOutput out(planner, node, layer.result, layer.epilogue, order);
    planner.add(layer.conv ? "conv int8" : "matmul int8",
                IntegerProductStep(planner, in, std::move(weights), std::move(out)));
  }

  PlannedBytes plan_weights(Planner& planner, const ir::Node& node) const {
    const ir::ValueId weights = node.inputs[IntegerLayer::ComputedWeights];
    const Shape shape = planner.shape(weights);
    return plan_computed_bytes(
        planner, weights, node.inputs[IntegerLayer::ComputedZero],
        arrange_bytes(*planner.target().integer_kernels, layer.conv, shape, dense_strides(shape)));
  }

  ByteRows plan_input(Planner& planner, const ir::Node& node, const AxisOrder& order) const {
    const ir::ValueId data = node.inputs[IntegerLayer::Data];
    const Shape input = planner.shape(data);
    const Shape output = planner.shape(node.output());
    ByteRows in{
        .channels = input[order.back()],
        .rows = element_count(output) / output[order.back()],
        .encoding = PlannedEncoding::of(planner, layer.input, node.inputs[IntegerLayer::Scale],
                                        node.inputs[IntegerLayer::Zero])};
    if (layer.conv) {
      in.window.emplace(layer.conv->window, planner.bindings(), input, output);
    }
    if (layer.conv && merges_taps(*layer.conv, in.channels)) {
      in.matrix = plan_padded_image(planner, data, in.encoding.zero, *in.window);
      in.window->x.kernel = 1;
    } else {
      in.matrix = planner.matrix_input(data, order);
    }
    if (in.encoding.is_signed) {
      const Index pixels = in.window ? in.window->input_pixels() : in.rows;
      in.matrix = plan_unsigned(planner, in.matrix, pixels, in.channels);
    }
    if (in.window && in.window->is_pointwise()) {
      in.window.reset();
    }
    return in;
  }

  /// Without its weights.
  IntegerLayer layer;
  /// Null if a run computes them.
  std::shared_ptr<const BytePanels> constant;
};

}  // namespace

PlanFunction lower_integer_layer(IntegerLayer layer, const Processor& target, WeightStore& store) {
  if (suits_integer_depthwise(layer)) {
    return lower_integer_depthwise(std::move(layer), target, store);
  }
  if (layer.conv) {
    layer.weights.values = layer.weights.values.contiguous();
    widen_groups(layer, target.integer_kernels->lanes);
  }
  const Tensor& values = layer.weights.values;
  ByteArrangement arrangement =
      arrange_bytes(*target.integer_kernels, layer.conv, values.shape(), values.strides());
  auto weights = BytePanels::add(store, *target.integer_kernels, std::exchange(layer.weights, {}),
                                 std::move(arrangement));
  return LoweredLayer{std::move(layer), std::move(weights)};
}

PlanFunction lower_computed_integer_layer(IntegerLayer layer) {
  return LoweredLayer{std::move(layer), nullptr};
}

}  // namespace offramp::cpu
