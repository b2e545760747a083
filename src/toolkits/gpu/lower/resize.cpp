#include <algorithm>

#include "ir/ops/resize.hpp"
#include "support/ranges.hpp"
#include "tensor/convert.hpp"
#include "toolkits/gpu/lower/lower.hpp"

namespace offramp::gpu {
namespace {

bool is_identity(const ir::ResizeTaps& taps) {
  for (std::size_t i = 0; i < taps.indices.size(); ++i) {
    if (taps.indices[i] != static_cast<std::int64_t>(i) || taps.weights[i] != 1) {
      return false;
    }
  }
  return taps.width == 1 && !contains(taps.outside, true);
}

}  // namespace

void lower_resize(Site& site) {
  const auto& op = site.op<ir::Resize>();
  const View data = site.input(0);
  const Result result = site.result(data.order());
  const DType dtype = arithmetic_type(data.dtype);
  Kernel kernel;
  const Index index = kernel.parallel_axes(result.view.shape, data.order());
  const auto look_up = [&](const Tensor& table, const Index& at) {
    return kernel.load(site.target().table(table), at);
  };

  Index source = index;
  Index tap_axes;
  Scalar weight;
  Scalar inside;
  for (int axis = 0; axis < data.rank(); ++axis) {
    const std::int64_t size = result.view.shape[axis];
    const ir::ResizeTaps taps = op.taps(axis, data.shape[axis], size);
    if (is_identity(taps)) {
      continue;
    }
    Scalar tap = kernel.literal(0);
    if (taps.width > 1) {
      tap = kernel.axis(taps.width, taps.width == 2 ? AxisRole::Unrolled : AxisRole::Serial);
      tap_axes.push_back(tap);
    }
    const Shape shape = {size, taps.width};
    source[axis] =
        kernel.cast(look_up(Tensor::of(shape, taps.indices), {index[axis], tap}), index_type);
    if (op.mode != ir::ResizeMode::Nearest) {
      const Scalar factor = look_up(from_doubles(dtype, shape, taps.weights), {index[axis], tap});
      weight = weight ? weight * factor : factor;
    }
    if (contains(taps.outside, true)) {
      const Scalar outside = look_up(Tensor::of({size}, taps.outside), {index[axis]});
      inside = inside & kernel.unary(ir::UnaryKind::Not, outside);
    }
  }
  const Scalar sample = kernel.load(data, source);
  const Scalar value =
      kernel.reduce(ir::ReduceKind::Sum, weight ? sample * weight : sample, tap_axes);
  result.write(kernel, index,
               kernel.select(inside, value, kernel.constant(op.extrapolation, dtype)));
  site.target().launch("resize", std::move(kernel));
}

}  // namespace offramp::gpu
