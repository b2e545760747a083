#include "backends/cpu/ops/conv.hpp"

namespace offramp::cpu {
namespace {

/// The rows of taps that fit the list on the stack. Taller windows run as grouped convolutions.
constexpr Index max_tap_rows = 128;

/// A dilated window over every pixel is a plain window over every so many, which is a faster
/// kernel.
void compute_row(const Kernels& kernels, const DepthwiseRow& row,
                 std::span<DepthwiseRow::Source> sources) {
  const Index phases = row.dilation;
  if (phases == 1 || row.step != 1 || row.padding % phases != 0) {
    kernels.depthwise_row(row);
    return;
  }
  DepthwiseRow part = row;
  part.dilation = 1;
  part.padding /= phases;
  part.input_stride *= phases;
  part.output_stride *= phases;
  for (Index phase = 0; phase < std::min(phases, row.output_width); ++phase) {
    part.input_width = (row.input_width - phase + phases - 1) / phases;
    part.output_width = divide_up(row.output_width - phase, phases);
    part.out = row.out + phase * row.output_stride;
    part.finish = row.finish.moved(phase, 0);
    part.finish.residual_stride *= phases;
    kernels.depthwise_row(part);
    for (DepthwiseRow::Source& source : sources) {
      source.pixels += row.input_stride;
    }
  }
}

}  // namespace

bool is_depthwise(const ir::Conv& conv, Index in_channels, Index out_channels) {
  const Shape& kernel = conv.window.kernel;
  return conv.groups > 1 && conv.groups == in_channels && conv.groups == out_channels &&
         element_count(kernel) / kernel.back() <= max_tap_rows;
}

bool has_narrow_groups(const ConvPlan& conv) {
  const PanelLayout& layout = conv.weights.layout;
  const WindowGeometry::Axis& x = conv.geometry.x;
  const bool fills_vectors = layout.depth == layout.columns && layout.columns >= min_narrow_group &&
                             layout.lanes % layout.columns == 0 &&
                             conv.out_channels >= layout.lanes;
  return !conv.is_depthwise && layout.matrices > 1 && fills_vectors && x.kernel == 3 &&
         x.stride <= 2 && x.dilation == 1 && x.output >= narrow_group_run && x.before <= 1 &&
         x.source(x.output - 1, 2) <= x.input && conv.geometry.taps() / 3 <= max_tap_rows;
}

void compute_depthwise_line(const Frame& frame, const ConvPlan& conv, Index line,
                            ChannelRange channels, FunctionRef<const float*(Index line)> input_line,
                            float* out, Index out_stride) {
  const WindowGeometry& geometry = conv.geometry;
  const WindowGeometry::Axis& x = geometry.x;
  const WindowGeometry::Line place = geometry.output_line(line);
  const PanelLayout& layout = conv.weights.layout;
  const Index weight_stride = conv.is_depthwise ? layout.panel_width : layout.depth * layout.lanes;
  const float* weights =
      conv.weights.data(frame) +
      (conv.is_depthwise ? channels.first : channels.first / layout.columns * layout.matrix_size());
  out += channels.first;
  std::array<DepthwiseRow::Source, max_tap_rows> sources;
  Index count = 0;
  for (Index tap_z = 0; tap_z < geometry.z.kernel; ++tap_z) {
    for (Index tap_y = 0; tap_y < geometry.y.kernel; ++tap_y) {
      if (const Index source = geometry.input_line(place, tap_z, tap_y); source >= 0) {
        sources[count++] = {input_line(source) + channels.first, weights};
      }
      weights += x.kernel * weight_stride;
    }
  }
  const Index first_pixel = line * x.output;
  const bool is_large = geometry.input_pixels() * conv.in_channels >
                        frame.target().threads * frame.target().level2_floats();
  const DepthwiseRow row{.sources = std::span(sources).first(count),
                         .input_width = x.input,
                         .input_stride = conv.in.stride,
                         .weight_stride = weight_stride,
                         .taps = x.kernel,
                         .step = x.stride,
                         .dilation = x.dilation,
                         .padding = x.before,
                         .channels = channels.count,
                         .out = out,
                         .output_width = x.output,
                         .output_stride = out_stride,
                         .finish = conv.epilogue.finish(frame).moved(first_pixel, channels.first),
                         .prefetch = is_large && !conv.is_in_cache};
  if (conv.is_depthwise) {
    compute_row(frame.kernels(), row, std::span(sources).first(count));
  } else {
    frame.kernels().narrow_groups_row(row, layout.columns, layout.matrix_size());
  }
  conv.epilogue.apply_rest(frame, first_pixel, channels.first, x.output, channels.count, out,
                           out_stride);
}

void plan_depthwise(Planner& planner, ConvPlan conv, const Matrix& out) {
  // On small images the convolution before this one gave each thread some channels; so does this.
  // A part of a vector goes with the last whole one, which its kernel can then overlap.
  const Index vectors = std::max<Index>(conv.out_channels / max_lanes, 1);
  const bool by_channels = conv.geometry.input_pixels() * 4 < conv.out_channels;
  const Index threads = planner.target().threads;
  // Channels are also divided where there are fewer lines than threads.
  const Index bands =
      std::max(by_channels ? std::min(vectors / 4, threads) : 0,
               std::clamp<Index>(threads / conv.geometry.output_lines(), 1, vectors));
  const std::string_view name = conv.is_depthwise ? "conv depthwise" : "conv narrow groups";
  auto step = [=, conv = std::move(conv)](const Frame& frame) {
    const WindowGeometry& geometry = conv.geometry;
    const float* in = frame.at(conv.in.location);
    float* result = frame.at(out.location);
    const auto input_line = [&](Index line) {
      return in + line * geometry.x.input * conv.in.stride;
    };
    const auto first_channel = [&](Index band) {
      return band == bands ? conv.out_channels : start_of_part(vectors, bands, band) * max_lanes;
    };
    const Index lines = geometry.output_lines();
    const Index cost = geometry.x.output * conv.out_channels / bands * geometry.taps() / 4;
    frame.for_ranges(bands * lines, cost, [&](Index begin, Index end, int /*thread*/) {
      for (Index i = begin; i < end; ++i) {
        const auto [band, line] = divide(i, lines);
        const Index first = first_channel(band);
        compute_depthwise_line(frame, conv, line, {first, first_channel(band + 1) - first},
                               input_line, result + line * geometry.x.output * out.stride,
                               out.stride);
      }
    });
  };
  planner.add(name, flushing_denormals(std::move(step)));
}

}  // namespace offramp::cpu
