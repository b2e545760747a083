#include "backends/cpu/ops/window.hpp"

#include <algorithm>

#include "support/fail.hpp"

namespace offramp::cpu {

WindowGeometry::WindowGeometry(const ir::Window& window, const Bindings& bindings,
                               const Shape& input, const Shape& output)
    : batch(input[0]) {
  const std::array axes{&z, &y, &x};
  for (int i = 0; i < window.rank(); ++i) {
    *axes[axes.size() - window.rank() + i] = {.input = input[i + 2],
                                              .output = output[i + 2],
                                              .kernel = window.kernel[i],
                                              .stride = window.strides[i],
                                              .dilation = window.dilations[i],
                                              .before = bindings(window.pads_before[i]),
                                              .after = bindings(window.pads_after[i])};
  }
}

bool WindowGeometry::is_pointwise() const {
  const auto is_identity = [](const Axis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.before == 0 && axis.input == axis.output;
  };
  return is_identity(z) && is_identity(y) && is_identity(x);
}

bool never_crops(const ir::Window& window) {
  const auto adds = [](const Dim& pad) { return pad.lower_bound() >= 0; };
  return std::ranges::all_of(window.pads_before, adds) &&
         std::ranges::all_of(window.pads_after, adds);
}

void require_supported(const ir::Window& window) {
  if (window.rank() > 3) {
    fail<UnsupportedError>("windows may have up to 3 axes, not {}", window.rank());
  }
}

}  // namespace offramp::cpu
