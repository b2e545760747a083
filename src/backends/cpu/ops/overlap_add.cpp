#include "backends/cpu/ops/overlap_add.hpp"

#include "backends/cpu/engine/quad.hpp"
#include "backends/cpu/ops/lowering.hpp"
#include "ir/ops/overlap_add.hpp"

namespace offramp::cpu {
namespace {

/// Terms that belong to evenly spaced positions of a line, some of which may lie outside it.
struct TermRun {
  const float* terms;
  Index terms_stride;
  Index count;
  Index start;
  Index step;
};

void add_run(const TermRun& run, float* line, Index line_stride, Index length) {
  const auto count_before = [&](Index position) {
    const Index distance = std::max<Index>(position - run.start, 0);
    return std::min(run.step == 1 ? distance : divide_up(distance, run.step), run.count);
  };
  const Index first = count_before(0);
  const Index count = count_before(length) - first;
  if (count == 0) {
    return;
  }
  const float* from = run.terms + first * run.terms_stride;
  float* to = line + (run.start + first * run.step) * line_stride;
  const Index to_stride = run.step * line_stride;
  Index i = 0;
  if (run.terms_stride == 1 && to_stride == 1) {
    for (; i + 4 <= count; i += 4) {
      store_quad(load_quad(to + i) + load_quad(from + i), to + i);
    }
  }
#pragma GCC unroll 4
  for (; i < count; ++i) {
    to[i * to_stride] += from[i * run.terms_stride];
  }
}

/// With a stride of 1, most of a line is one sum of shifted lines. `table` starts with the first
/// terms of `count` rows of taps, and has room for a pointer for each of their taps.
void sum_shifted_lines(const Kernels& kernels, const WindowGeometry::Axis& x, const float** table,
                       Index count, Index tap_stride, float* out) {
  const Index begin = std::clamp<Index>(x.extent() - 1 - x.before, 0, x.output);
  const Index end = std::clamp<Index>(x.input - x.before, begin, x.output);
  const auto sum_at = [&](Index position) {
    float sum = 0;
    for (Index tap = 0; tap < x.kernel; ++tap) {
      const Index at = position + x.before - tap * x.dilation;
      for (Index row = 0; x.holds(at) && row < count; ++row) {
        sum += table[row][tap * tap_stride + at];
      }
    }
    return sum;
  };
  for (Index position = 0; position < begin; ++position) {
    out[position] = sum_at(position);
  }
  for (Index position = end; position < x.output; ++position) {
    out[position] = sum_at(position);
  }
  if (begin == end) {
    return;
  }
  for (Index tap = x.kernel; tap-- > 0;) {
    for (Index row = 0; row < count; ++row) {
      table[tap * count + row] = table[row] + begin + x.before + tap * (tap_stride - x.dilation);
    }
  }
  kernels.fold(FoldKind::Sum)
      .across_rows({.table = table, .count = count * x.kernel, .size = end - begin}, 1, out + begin,
                   {});
}

/// Each channel is an image of its own to the geometry.
void add_into_line(const Kernels& kernels, const WindowGeometry& geometry, const float* in,
                   Index line, const float** table, float* out) {
  const WindowGeometry::Axis& x = geometry.x;
  const Index lines = geometry.z.input * geometry.y.input;
  const Index windows = lines * x.input;
  Index count = 0;
  for_each_tap_row(geometry, line, [&](Index first_tap, Index from) {
    const auto [plane, within] = divide(from, lines);
    table[count++] = in + (plane * geometry.taps() + first_tap) * windows + within * x.input;
  });
  if (x.stride == 1 && count > 0) {
    sum_shifted_lines(kernels, x, table, count, windows, out);
    return;
  }
  std::fill_n(out, x.output, 0.0F);
  for (const float* terms : std::span(table, count)) {
    overlap_and_add(x, {terms, 1, windows}, out, 1);
  }
}

}  // namespace

void overlap_and_add(const WindowGeometry::Axis& x, const TapTerms& terms, float* out,
                     Index out_stride) {
  constexpr Index long_window = 16;
  if (x.kernel >= long_window && (terms.tap_stride == 1 || x.stride > 1)) {
    for (Index pixel = 0; pixel < x.input; ++pixel) {
      add_run({terms.first + pixel * terms.pixel_stride, terms.tap_stride, x.kernel,
               x.source(pixel, 0), x.dilation},
              out, out_stride, x.output);
    }
    return;
  }
  for (Index tap = 0; tap < x.kernel; ++tap) {
    add_run({terms.first + tap * terms.tap_stride, terms.pixel_stride, x.input, x.source(0, tap),
             x.stride},
            out, out_stride, x.output);
  }
}

PlanFunction lower_overlap_add(Lowering& lowering) {
  const ir::OverlapAdd& op = *lowering.op().as<ir::OverlapAdd>();
  lowering.require_float32();
  require_supported(op.window);
  return [window = op.window, counts = op.window_counts()](Planner& planner, const ir::Node& node) {
    const Shape image = planner.shape(node.output());
    Shape windows = planner.bindings()(counts);
    windows.insert(windows.begin(), {image[0] * image[1], 1});
    const WindowGeometry geometry(window, planner.bindings(), windows, image);
    const Location in = planner.dense_input(node.inputs[0]);
    const Location out =
        planner.layout().output(node.output(), row_major(window.rank() + 2)).location;
    const Workspace table = planner.workspace(checked_multiply(geometry.taps(), sizeof(float*)));
    planner.add("overlap add", [=](const Frame& frame) {
      const Index lines = geometry.output_lines();
      const Index cost = geometry.input_pixels() * geometry.taps() / lines + geometry.x.output;
      frame.for_ranges(lines, cost, [&](Index begin, Index end, int thread) {
        for (Index line = begin; line < end; ++line) {
          add_into_line(frame.kernels(), geometry, frame.at(in), line,
                        frame.at<const float*>(table, thread),
                        frame.at(out) + line * geometry.x.output);
        }
      });
    });
  };
}

}  // namespace offramp::cpu
