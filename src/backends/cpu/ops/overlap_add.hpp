#pragma once

#include "backends/cpu/ops/window.hpp"

// What transposed convolutions share with Col2Im. In their geometry the input has a pixel for each
// window, and the output is the image that the windows lie in.

namespace offramp::cpu {

/// The input position from which `tap` reaches output `position`, or -1.
inline Index origin(const WindowGeometry::Axis& axis, Index position, Index tap) {
  const Index scaled = position + axis.before - tap * axis.dilation;
  if (axis.stride == 1) {
    return axis.holds(scaled) ? scaled : -1;
  }
  return scaled % axis.stride == 0 && axis.holds(scaled / axis.stride) ? scaled / axis.stride : -1;
}

/// Calls `visit(first tap, input line)` for each row of taps that reaches an output line.
template <class Visitor>
void for_each_tap_row(const WindowGeometry& geometry, Index line, const Visitor& visit) {
  const auto& [batch, z, y, x] = geometry;
  const WindowGeometry::Line place = geometry.output_line(line);
  for (Index tap_z = 0; tap_z < z.kernel; ++tap_z) {
    const Index at_z = origin(z, place.z, tap_z);
    for (Index tap_y = 0; at_z >= 0 && tap_y < y.kernel; ++tap_y) {
      if (const Index at_y = origin(y, place.y, tap_y); at_y >= 0) {
        visit((tap_z * y.kernel + tap_y) * x.kernel,
              (place.sample * z.input + at_z) * y.input + at_y);
      }
    }
  }
}

/// What one row of taps brings from one input line.
struct TapTerms {
  const float* first;
  Index pixel_stride;
  Index tap_stride;
};

/// Adds them to an output line.
void overlap_and_add(const WindowGeometry::Axis& x, const TapTerms& terms, float* out,
                     Index out_stride);

}  // namespace offramp::cpu
