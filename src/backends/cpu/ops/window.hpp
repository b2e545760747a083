#pragma once

#include "backends/cpu/kernels/kernels.hpp"
#include "ir/ops/window.hpp"

namespace offramp::cpu {

/// A sliding window at one shape, always with three axes: missing outer ones have size 1.
struct WindowGeometry {
  struct Axis {
    Index input = 1;
    Index output = 1;
    Index kernel = 1;
    Index stride = 1;
    Index dilation = 1;
    Index before = 0;
    Index after = 0;

    Index extent() const { return (kernel - 1) * dilation + 1; }
    Index source(Index position, Index tap) const {
      return position * stride + tap * dilation - before;
    }
    bool holds(Index source) const { return source >= 0 && source < input; }
  };

  /// A line of pixels along the innermost axis.
  struct Line {
    Index sample;
    Index z;
    Index y;
  };

  /// The shapes are [N, C, ...].
  WindowGeometry(const ir::Window& window, const Bindings& bindings, const Shape& input,
                 const Shape& output);

  Index taps() const { return z.kernel * y.kernel * x.kernel; }
  Index input_pixels() const { return batch * z.input * y.input * x.input; }
  Index output_lines() const { return batch * z.output * y.output; }
  Index output_pixels() const { return output_lines() * x.output; }
  /// Whether each output pixel reads just the input pixel at its own place.
  bool is_pointwise() const;

  Line output_line(Index index) const {
    const auto [plane, at_y] = divide(index, y.output);
    const auto [sample, at_z] = divide(plane, z.output);
    return {sample, at_z, at_y};
  }
  /// The index of the input line that a row of taps meets, or -1 in the padding.
  Index input_line(const Line& line, Index tap_z, Index tap_y) const {
    const Index at_z = z.source(line.z, tap_z);
    const Index at_y = y.source(line.y, tap_y);
    return z.holds(at_z) && y.holds(at_y) ? (line.sample * z.input + at_z) * y.input + at_y : -1;
  }

  Index batch;
  Axis z;
  Axis y;
  Axis x;
};

/// Whether no pad can be negative, so that the padded image holds the whole input.
bool never_crops(const ir::Window& window);

/// Declines windows of more than three axes.
void require_supported(const ir::Window& window);

}  // namespace offramp::cpu
