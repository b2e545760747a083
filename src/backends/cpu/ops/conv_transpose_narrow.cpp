#include "backends/cpu/ops/conv_transpose_narrow.hpp"

#include <cstring>
#include <numeric>

#include "backends/cpu/engine/copy.hpp"
#include "backends/cpu/engine/quad.hpp"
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

/// Fills one channel of an output line with its bias, and returns its first element.
float* start_line(const Frame& frame, const TransposedOperands& conv, Index line, Index channel) {
  const Index width = conv.geometry.x.output;
  const Index stride = conv.out.stride;
  const float* biases = frame.at(conv.bias);
  const float bias = biases == nullptr ? 0 : biases[channel];
  float* out = frame.at(conv.out.location) + line * width * stride + channel;
  Index at = 0;
  for (; stride == 1 && at + 4 <= width; at += 4) {
    store_quad(Quad{bias, bias, bias, bias}, out + at);
  }
  for (; at < width; ++at) {
    out[at * stride] = bias;
  }
  return out;
}

/// `spread` is [input pixel][channel][tap].
void collect_line(const Frame& frame, const TransposedOperands& conv, const float* spread,
                  Index line) {
  const WindowGeometry::Axis& x = conv.geometry.x;
  const Index taps = conv.geometry.taps();
  for (Index channel = 0; channel < conv.channels; ++channel) {
    float* out = start_line(frame, conv, line, channel);
    for_each_tap_row(conv.geometry, line, [&](Index first_tap, Index from) {
      const float* terms = spread + (from * x.input * conv.channels + channel) * taps + first_tap;
      overlap_and_add(x, {terms, conv.channels * taps, 1}, out, conv.out.stride);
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

/// Whether each input line reaches output lines of its own, as in plain upsampling, and the input
/// lies in planes that few enough taps read.
bool suits_reading_planes(Planner& planner, const ir::Node& node, const ir::Window& window,
                          const PanelLayout& layout) {
  const View in = planner.layout().input(node.inputs[0]);
  return window.rank() == 2 && window.kernel[0] <= window.strides[0] && window.dilations[0] == 1 &&
         layout.matrices == 1 && layout.panels() == 1 && layout.dtype == DType::Float32 &&
         in.size() > 0 && in.is_dense(row_major(4)) && !in.is_dense(channels_last(4));
}

/// Takes the taps as the left operand, and a line of each plane as the right, which saves
/// transposing the input.
class FromPlanes {
 public:
  FromPlanes(Planner& planner, const TransposedOperands& conv)
      : conv_(conv),
        taps_(conv.weights.layout.columns),
        lines_(PanelLayout::of(*planner.target().kernels, 1, 1, conv.weights.layout.depth,
                               conv.geometry.x.input)),
        filters_(planner.workspace(lines_.bytes(taps_ * lines_.depth))),
        packed_(planner.workspace(lines_.bytes(lines_.size()))),
        terms_(planner.workspace(lines_.bytes(taps_ * lines_.columns))) {}

  void operator()(const Frame& frame) const {
    const Index cost = conv_.geometry.x.output * conv_.channels * (lines_.depth / 4 + 2);
    frame.for_ranges(conv_.geometry.output_lines(), cost, [&](Index begin, Index end, int thread) {
      copy_block(conv_.weights.matrix(frame, 0), {1, conv_.weights.layout.width_of(0)},
                 frame.at<std::byte>(filters_, thread), {lines_.depth, 1}, taps_, lines_.depth,
                 sizeof(float));
      Index spread_line = -1;
      for (Index line = begin; line < end; ++line) {
        collect(frame, line, spread_line, thread);
      }
    });
  }

 private:
  /// Unlike `pack_panels`, it reads one plane at a time, which the hardware can foresee.
  void pack_line(const float* line, Index k, float* packed) const {
    const Index size = lines_.panel_width;
    const Index last = lines_.panels() - 1;
    const Index step = lines_.panel_offset(1);
    float* to = packed + k * size;
    for (Index panel = 0; panel < last; ++panel, line += size, to += step) {
      Index i = 0;
      for (; i + max_lanes <= size; i += max_lanes) {
        std::memcpy(to + i, line + i, max_lanes * sizeof(float));
      }
      std::copy(line + i, line + size, to + i);
    }
    to = packed + last * step + k * lines_.width_of(last);
    std::fill(std::copy_n(line, lines_.columns_in(last), to), to + lines_.width_of(last), 0.0F);
  }

  /// Writes [channel][tap][pixel] for one input line.
  void spread(const Frame& frame, Index line, int thread) const {
    const Index height = conv_.geometry.y.input;
    const Index width = lines_.columns;
    const Index first = line / height * lines_.depth * height + line % height;
    float* packed = frame.at(packed_, thread);
    for (Index k = 0; k < lines_.depth; ++k) {
      pack_line(frame.at(conv_.in.location) + (first + k * height) * width, k, packed);
    }
    const LeftRows filters{.data = frame.at(filters_, thread), .stride = lines_.depth};
    multiply(frame.target(), lines_,
             {filters, taps_, packed, 0, lines_.panels(), frame.at(terms_, thread), {}, width});
  }

  void collect(const Frame& frame, Index line, Index& spread_line, int thread) const {
    const WindowGeometry& geometry = conv_.geometry;
    for (Index channel = 0; channel < conv_.channels; ++channel) {
      float* out = start_line(frame, conv_, line, channel);
      for_each_tap_row(geometry, line, [&](Index first_tap, Index from) {
        if (std::exchange(spread_line, from) != from) {
          spread(frame, from, thread);
        }
        const Index row = channel * geometry.taps() + first_tap;
        overlap_and_add(geometry.x,
                        {frame.at(terms_, thread) + row * lines_.columns, 1, lines_.columns}, out,
                        conv_.out.stride);
      });
    }
  }

  TransposedOperands conv_;
  /// Of all output channels.
  Index taps_;
  PanelLayout lines_;
  Workspace filters_;
  Workspace packed_;
  Workspace terms_;
};

void plan_from_planes(Planner& planner, const TransposedOperands& conv) {
  planner.add("conv transpose planes", flushing_denormals(FromPlanes(planner, conv)));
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
  return [=, weights = lowering.weights(1, {arrange, true, !is_depthwise})](Planner& planner,
                                                                            const ir::Node& node) {
    const Panels panels = weights.plan(planner, node.inputs[1]);
    const bool reads_planes =
        !is_depthwise && suits_reading_planes(planner, node, conv.window, panels.layout);
    const auto plan = is_depthwise   ? plan_by_phases
                      : reads_planes ? plan_from_planes
                                     : plan_by_overlapping;
    plan(planner, TransposedOperands(planner, node, conv, panels, reads_planes));
  };
}

}  // namespace offramp::cpu
