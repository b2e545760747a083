#pragma once

#include <cmath>

#include "harness/test_graph.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/matmul.hpp"

// Layers with seeded weights, scaled so that activations keep their size.

namespace offramp::testing {

/// A two-dimensional window that is the same along both axes.
inline ir::Window square(std::int64_t kernel, std::int64_t stride = 1, std::int64_t pad = 0,
                         std::int64_t dilation = 1) {
  return {{kernel, kernel}, {stride, stride}, {dilation, dilation}, {pad, pad}, {pad, pad}};
}

inline Range weight_range(std::int64_t fan_in) {
  const double bound = std::sqrt(3.0 / static_cast<double>(fan_in));
  return {-bound, bound};
}

inline ir::ValueId conv(TestGraph& g, ir::ValueId x, std::int64_t channels,
                        const ir::Window& window, std::int64_t groups = 1) {
  Shape shape = {channels, g.shape(x)[1].value() / groups};
  shape.insert(shape.end(), window.kernel.begin(), window.kernel.end());
  const Range range = weight_range(element_count(shape) / channels);
  return g.add(ir::Conv{window, groups},
               {x, g.weight(shape, DType::Float32, range), g.weight({channels})});
}

inline ir::ValueId linear(TestGraph& g, ir::ValueId x, std::int64_t width) {
  const std::int64_t depth = g.shape(x).back().value();
  const ir::ValueId weights = g.weight({depth, width}, DType::Float32, weight_range(depth));
  return g.add(ir::Binary{ir::BinaryKind::Add},
               {g.add(ir::MatMul{}, {x, weights}), g.weight({width})});
}

}  // namespace offramp::testing
