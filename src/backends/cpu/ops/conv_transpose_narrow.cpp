#include "backends/cpu/ops/conv_transpose_narrow.hpp"

#include <numeric>

#include "backends/cpu/ops/conv.hpp"

namespace offramp::cpu {
namespace {

/// The outputs of a line that lie a stride apart are a depthwise convolution by some of the taps,
/// read backwards.
void compute_phase(const Frame& frame, const TransposedOperands& conv, Index line, Index phase,
                   DepthwiseRow::Source* sources) {
  const WindowGeometry::Axis& x = conv.geometry.x;
  const Index common = std::gcd(x.stride, x.dilation);
  const Index tap_step = x.stride / common;
  Index last = x.kernel - 1;
  while (last >= 0 && (phase + x.before - last * x.dilation) % x.stride != 0) {
    --last;
  }
  const Index width = conv.weights.layout.panel_width;
  std::size_t count = 0;
  for_each_tap_row(conv.geometry, line, [&](Index first_tap, Index from) {
    if (last >= 0) {
      sources[count++] = {frame.at(conv.in.location) + from * x.input * conv.in.stride,
                          conv.weights.data(frame) + (first_tap + last) * width};
    }
  });
  frame.kernels().depthwise_row(
      {.sources = {sources, count},
       .input_width = x.input,
       .input_stride = conv.in.stride,
       .weight_stride = -tap_step * width,
       .taps = last / tap_step + 1,
       .dilation = x.dilation / common,
       .padding = (last * x.dilation - phase - x.before) / x.stride,
       .channels = conv.channels,
       .out = frame.at(conv.out.location) + (line * x.output + phase) * conv.out.stride,
       .output_width = divide_up(x.output - phase, x.stride),
       .output_stride = conv.out.stride * x.stride,
       .finish = {frame.at(conv.bias)}});
}

void plan_by_phases(Planner& planner, const TransposedOperands& conv) {
  const Workspace sources = planner.workspace(conv.geometry.taps() * sizeof(DepthwiseRow::Source));
  planner.add("conv transpose depthwise", flushing_denormals([=](const Frame& frame) {
                const WindowGeometry::Axis& x = conv.geometry.x;
                const Index phases = std::min(x.stride, x.output);
                const Index lines = conv.geometry.output_lines();
                frame.for_ranges(lines * phases, x.output / phases * conv.channels,
                                 [&](Index begin, Index end, int thread) {
                                   for (Index i = begin; i < end; ++i) {
                                     compute_phase(frame, conv, i / phases, i % phases,
                                                   frame.at<DepthwiseRow::Source>(sources, thread));
                                   }
                                 });
              }));
}

/// `spread` is [input pixel][channel][tap].
void collect_line(const Frame& frame, const TransposedOperands& conv, const float* spread,
                  Index line) {
  const WindowGeometry::Axis& x = conv.geometry.x;
  const Index taps = conv.geometry.taps();
  const float* bias = frame.at(conv.bias);
  float* out = frame.at(conv.out.location) + line * x.output * conv.out.stride;
  for (Index channel = 0; channel < conv.channels; ++channel) {
    for (Index at = 0; at < x.output; ++at) {
      out[at * conv.out.stride + channel] = bias == nullptr ? 0 : bias[channel];
    }
    for_each_tap_row(conv.geometry, line, [&](Index first_tap, Index from) {
      const float* terms = spread + (from * x.input * conv.channels + channel) * taps + first_tap;
      overlap_and_add(x, {terms, conv.channels * taps, 1}, out + channel, conv.out.stride);
    });
  }
}

/// One product for each group, whose columns are all taps of all its outputs.
void plan_by_overlapping(Planner& planner, const TransposedOperands& conv) {
  const PanelLayout layout = conv.weights.layout;
  const Index pixels = conv.geometry.input_pixels();
  const Index stride = layout.matrices * layout.columns;
  const Location terms = planner.scratch_floats(checked_multiply(pixels, stride));
  planner.add(
      "conv transpose overlap", flushing_denormals([=](const Frame& frame) {
        float* spread = frame.at(terms);
        const auto compute = [&](const GemmGrid::Task& task, int /*thread*/) {
          const LeftRows rows{.data = frame.at(conv.in.location) + task.row * conv.in.stride,
                              .stride = conv.in.stride,
                              .offset = task.product * layout.depth};
          float* block = spread + task.row * stride + task.product * layout.columns + task.column;
          multiply(frame.target(), layout,
                   {rows, task.rows, conv.weights.matrix(frame, task.product), task.first_panel,
                    task.end_panel, block, Finish{}, stride});
        };
        if (pixels > 0) {
          GemmGrid(frame.target(), layout, layout.matrices, pixels, layout.depth)
              .for_each(frame.team(), compute);
        }
        const Index lines = conv.geometry.output_lines();
        frame.for_ranges(lines, 4 * (pixels * stride / lines + conv.geometry.x.output),
                         [&](Index begin, Index end, int /*thread*/) {
                           for (Index line = begin; line < end; ++line) {
                             collect_line(frame, conv, spread, line);
                           }
                         });
      }));
}

Arrangement arrange_taps_as_columns(const Kernels& kernels, Index groups, Index depth,
                                    Index columns) {
  return {PanelLayout::of(kernels, groups, 1, depth, columns),
          {.depth = columns, .column = 1},
          all_offsets({groups}, {depth * columns})};
}

}  // namespace

PlanFunction lower_narrow_conv_transpose(Lowering& lowering) {
  const ir::ConvTranspose& conv = *lowering.op().as<ir::ConvTranspose>();
  const Kernels& kernels = *lowering.target().kernels;
  const std::optional<Shape> shape = constants_of(lowering.input_type(1).shape);
  if (!shape || (*shape)[1] * 2 > std::max<Index>(kernels.lanes, 2)) {
    return nullptr;
  }
  const Index taps = element_count(conv.window.kernel);
  const Index depth = shape->front() / conv.groups;
  const bool is_depthwise = conv.groups > 1 && depth == 1 && (*shape)[1] == 1;
  const auto arrange = [=, &kernels, groups = conv.groups](const Shape& sizes,
                                                           const Strides& /*strides*/) {
    return is_depthwise ? arrange_depthwise(kernels, taps, groups)
                        : arrange_taps_as_columns(kernels, groups, depth, sizes[1] * taps);
  };
  return [=, weights = lowering.weights(1, {arrange, true})](Planner& planner,
                                                             const ir::Node& node) {
    const TransposedOperands operands(planner, node, conv, weights.plan(planner, node.inputs[1]));
    (is_depthwise ? plan_by_phases : plan_by_overlapping)(planner, operands);
  };
}

}  // namespace offramp::cpu
