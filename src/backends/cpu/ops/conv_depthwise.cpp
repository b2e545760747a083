#include "backends/cpu/ops/conv.hpp"

namespace offramp::cpu {
namespace {

/// The rows of taps that fit the list on the stack. Taller windows run as grouped convolutions.
constexpr Index max_tap_rows = 128;

}  // namespace

bool is_depthwise(const ir::Conv& conv, Index in_channels, Index out_channels) {
  const Shape& kernel = conv.window.kernel;
  return conv.groups > 1 && conv.groups == in_channels && conv.groups == out_channels &&
         element_count(kernel) / kernel.back() <= max_tap_rows;
}

void compute_depthwise_line(const Frame& frame, const ConvPlan& conv, Index line,
                            FunctionRef<const float*(Index line)> input_line, float* out,
                            Index out_stride) {
  const WindowGeometry& geometry = conv.geometry;
  const WindowGeometry::Axis& x = geometry.x;
  const WindowGeometry::Line place = geometry.output_line(line);
  const Index weight_stride = conv.weights.layout.panel_width;
  const float* weights = conv.weights.data(frame);
  std::array<DepthwiseRow::Source, max_tap_rows> sources;
  Index count = 0;
  for (Index tap_z = 0; tap_z < geometry.z.kernel; ++tap_z) {
    for (Index tap_y = 0; tap_y < geometry.y.kernel; ++tap_y) {
      if (const Index source = geometry.input_line(place, tap_z, tap_y); source >= 0) {
        sources[count++] = {input_line(source), weights};
      }
      weights += x.kernel * weight_stride;
    }
  }
  const Index first_pixel = line * x.output;
  frame.kernels().depthwise_row({.sources = std::span(sources).first(count),
                                 .input_width = x.input,
                                 .input_stride = conv.in.stride,
                                 .weight_stride = weight_stride,
                                 .taps = x.kernel,
                                 .step = x.stride,
                                 .dilation = x.dilation,
                                 .padding = x.before,
                                 .channels = conv.out_channels,
                                 .out = out,
                                 .output_width = x.output,
                                 .output_stride = out_stride,
                                 .finish = conv.epilogue.finish(frame).moved(first_pixel, 0)});
  conv.epilogue.apply_rest(frame, first_pixel, 0, x.output, conv.out_channels, out, out_stride);
}

void plan_depthwise(Planner& planner, ConvPlan conv, const Matrix& out) {
  planner.add("conv depthwise", [conv = std::move(conv), out](const Frame& frame) {
    const WindowGeometry& geometry = conv.geometry;
    const float* in = frame.at(conv.in.location);
    float* result = frame.at(out.location);
    const auto input_line = [&](Index line) {
      return in + line * geometry.x.input * conv.in.stride;
    };
    const Index line_cost = geometry.x.output * conv.out_channels * geometry.taps() / 4;
    frame.for_ranges(
        geometry.output_lines(), line_cost, [&](Index begin, Index end, int /*thread*/) {
          for (Index line = begin; line < end; ++line) {
            compute_depthwise_line(frame, conv, line, input_line,
                                   result + line * geometry.x.output * out.stride, out.stride);
          }
        });
  });
}

}  // namespace offramp::cpu
