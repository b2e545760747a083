#include "ir/ops/fourier.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "support/format.hpp"
#include "tensor/convert.hpp"
#include "toolkits/gpu/lower/lower.hpp"

namespace offramp::gpu {
namespace {

/// The largest small factor, or else the smallest.
std::int64_t radix_of(std::int64_t length) {
  constexpr std::int64_t small = 32;
  std::int64_t radix = std::min(length, small);
  while (length % radix != 0) {
    --radix;
  }
  while (radix < length && (radix == 1 || length % radix != 0)) {
    ++radix;
  }
  return radix;
}

/// [length, 2, 2]: for each root of unity, the matrix that multiplies by it.
Tensor rotations(std::int64_t length, bool inverse, DType dtype) {
  std::vector<double> values;
  for (std::int64_t k = 0; k < length; ++k) {
    const double angle = (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(k) /
                         static_cast<double>(length);
    values.insert(values.end(),
                  {std::cos(angle), -std::sin(angle), std::sin(angle), std::cos(angle)});
  }
  return from_doubles(dtype, {length, 2, 2}, values);
}

}  // namespace

/// Stockham's algorithm: each pass joins `radix` transforms of length `done` into one.
void lower_fourier(Site& site) {
  const bool inverse = site.op<ir::Fourier>().inverse;
  View from = site.input(0);
  const AxisOrder order = row_major(from.rank());
  const View result = site.result(order).view;
  const int axis = from.rank() - 2;
  const std::int64_t length = from.shape[axis];
  const DType dtype = arithmetic_type(from.dtype);
  const View roots = site.target().derived_constant(
      fmt::format("roots {} {}", length, inverse), {length, 2, 2}, row_major(3), dtype,
      [=] { return rotations(length, inverse, dtype); });
  std::int64_t done = 1;
  do {
    const std::int64_t radix = radix_of(length / done);
    const std::int64_t joined = done * radix;
    View to = joined == length ? result : site.temporary(dtype, from.shape, order);
    Kernel kernel;
    const Index index = kernel.parallel_axes(to.shape, order);
    const Scalar phase = kernel.axis(radix, AxisRole::Serial);
    const Scalar part = kernel.axis(2, AxisRole::Unrolled);
    const Scalar bin = kernel.remainder(index[axis], joined);
    Index source = index;
    source[axis] = (kernel.quotient(index[axis], joined) * kernel.size(done)) +
                   kernel.remainder(bin, done) + (phase * kernel.size(length / radix));
    source.back() = part;
    kernel.size(radix * joined);  // The indices must be wide enough for the next product.
    const Scalar root = kernel.remainder(phase * bin, joined) * kernel.size(length / joined);
    const Scalar term = kernel.load(from, source) * kernel.load(roots, {root, index.back(), part});
    const Scalar sum = kernel.reduce(ir::ReduceKind::Sum, term, {phase, part});
    kernel.store(to, index, inverse ? sum / kernel.cast(kernel.size(radix), dtype) : sum);
    site.target().launch("fourier", std::move(kernel));
    from = std::move(to);
    done = joined;
  } while (done < length);
}

}  // namespace offramp::gpu
