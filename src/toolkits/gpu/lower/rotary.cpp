#include "ir/ops/rotary.hpp"

#include "tensor/dtype.hpp"
#include "toolkits/gpu/lower/lower.hpp"

namespace offramp::gpu {
namespace {

/// `count` elements of each head, `step` apart from `first` on.
View columns_of(View heads, std::int64_t first, std::int64_t step, std::int64_t count) {
  heads.location.offset += first * heads.strides[3] * element_size(heads.dtype);
  heads.strides[3] *= step;
  heads.shape[3] = count;
  return heads;
}

}  // namespace

void lower_rotary(Site& site) {
  const bool interleaved = site.op<ir::Rotary>().interleaved;
  const View x = site.input(0);
  const View cosines = site.input(1);
  const View sines = site.input(2);
  const AxisOrder order = {0, 2, 1, 3};
  const View y = site.result(order).view;
  const std::int64_t pairs = cosines.shape[2];
  const auto half = [&](const View& heads, int i) {
    return interleaved ? columns_of(heads, i, 2, pairs) : columns_of(heads, i * pairs, 1, pairs);
  };
  Kernel kernel;
  const Index at = kernel.parallel_axes(half(x, 0).shape, order);
  const Scalar a = kernel.load(half(x, 0), at);
  const Scalar b = kernel.load(half(x, 1), at);
  const Scalar cos = kernel.cast(kernel.load(cosines, {at[0], at[2], at[3]}), a.dtype());
  const Scalar sin = kernel.cast(kernel.load(sines, {at[0], at[2], at[3]}), a.dtype());
  kernel.store(half(y, 0), at, (a * cos) - (b * sin));
  kernel.store(half(y, 1), at, (a * sin) + (b * cos));
  site.target().launch("rotary", std::move(kernel));
  if (const std::int64_t rest = x.shape[3] - (2 * pairs); rest > 0) {
    site.target().launch(
        "copy", copy_kernel(columns_of(x, 2 * pairs, 1, rest), columns_of(y, 2 * pairs, 1, rest)));
  }
}

}  // namespace offramp::gpu
