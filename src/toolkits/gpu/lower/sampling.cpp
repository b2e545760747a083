#include "ir/ops/sampling.hpp"

#include <cmath>

#include "ir/ops/detection.hpp"
#include "toolkits/gpu/lower/indices.hpp"
#include "toolkits/gpu/lower/lower.hpp"

// Ops that read an image between its pixels, at places that their inputs give.

namespace offramp::gpu {
namespace {

using ir::BinaryKind;
using ir::UnaryKind;

/// Arithmetic on positions along one axis of an image.
class Coordinates {
 public:
  Coordinates(Kernel& kernel, DType dtype, std::int64_t size)
      : size(kernel.cast(kernel.size(size), dtype)), kernel_(&kernel), dtype_(dtype) {}

  Scalar operator()(double value) const { return kernel_->constant(value, dtype_); }
  Scalar last() const { return size - (*this)(1); }
  /// NaN becomes a valid pixel too.
  Scalar clamped(Scalar position) const {
    const Scalar zero = (*this)(0);
    return kernel_->select(zero < position, kernel_->binary(BinaryKind::Min, position, last()),
                           zero);
  }
  Scalar reflected(Scalar position, bool align_corners) const {
    const Scalar low = (*this)(align_corners ? 0 : -0.5);
    const Scalar span = align_corners ? kernel_->binary(BinaryKind::Max, last(), (*this)(1)) : size;
    const Scalar phase = kernel_->binary(BinaryKind::Mod, position - low, span + span);
    return span - kernel_->unary(UnaryKind::Abs, phase - span) + low;
  }

  Scalar size;

 private:
  Kernel* kernel_;
  DType dtype_;
};

/// Entry `tap` of a short list.
Scalar pick(Scalar tap, const std::vector<Scalar>& choices) {
  Scalar chosen = choices.back();
  for (std::int64_t i = std::ssize(choices) - 2; i >= 0; --i) {
    chosen = tap.kernel->select(tap < tap.kernel->literal(i + 1), choices[i], chosen);
  }
  return chosen;
}

/// Of the pixels around a sample that lies `ahead` of the one below it.
std::vector<Scalar> tap_weights(const Coordinates& real, Scalar ahead, ir::ResizeMode mode) {
  const Scalar behind = real(1) - ahead;
  if (mode == ir::ResizeMode::Linear) {
    return {behind, ahead};
  }
  constexpr double a = -0.75;
  const auto near = [&](Scalar x) { return (((x * real(a + 2)) - real(a + 3)) * x * x) + real(1); };
  return {ahead * behind * behind * real(a), near(ahead), near(behind),
          behind * ahead * ahead * real(a)};
}

/// The samples of one bin of a region along one axis.
struct BinSamples {
  /// Finds about one for each pixel, unless the op says how many.
  BinSamples(Kernel& kernel, const ir::RoiPool& op, const Coordinates& real, Scalar extent,
             Scalar bins, Scalar origin, Scalar is_valid) {
    if (op.sampling > 0) {
      count = real(static_cast<double>(op.sampling));
      loop = kernel.axis(op.sampling, AxisRole::Serial);
      number = kernel.cast(loop, count.dtype());
      return;
    }
    // A driver's division may be a little off, which would show where the bins have whole pixels.
    const Scalar nearest = kernel.unary(UnaryKind::Round, extent / bins);
    count = kernel.select(nearest * bins < extent, nearest + real(1), nearest);
    // Samples are over half a pixel apart. Of those outside the image, which weigh nothing, a few
    // on each side stand for all.
    const Scalar taken = kernel.binary(BinaryKind::Min, count, (real.size * real(2)) + real(12));
    const Scalar outside =
        kernel.unary(UnaryKind::Floor, (real(-1) - origin) * count * bins / extent) - real(2);
    const Scalar first = kernel.binary(
        BinaryKind::Min, kernel.select(real(0) < outside, outside, real(0)), count - taken);
    const Scalar limit = kernel.cast(kernel.select(is_valid, taken, real(0)), DType::Int32);
    loop = kernel.axis_below(kernel.cast(limit, index_type), 4, AxisRole::Serial);
    number = first + kernel.cast(loop, count.dtype());
  }

  Scalar count;
  Scalar loop;
  /// Of the sample that the loop is at.
  Scalar number;
};

}  // namespace

void lower_grid_sample(Site& site) {
  const auto& op = site.op<ir::GridSample>();
  const View x = site.input(0);
  const View grid = site.input(1);
  const Result result = site.result(x.order());
  const DType dtype = arithmetic_type(grid.dtype);
  Kernel kernel;
  const Index index = kernel.parallel_axes(result.view.shape, x.order());
  Index point = index;
  point.erase(point.begin() + 1);
  point.emplace_back();

  Index source = index;
  Index taps;
  Scalar weight = kernel.constant(1, dtype);
  Scalar is_inside;
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Coordinates real(kernel, dtype, x.shape[axis]);
    const auto bring_inside = [&](Scalar place) {
      return real.clamped(
          op.outside == ir::Outside::Reflection ? real.reflected(place, op.align_corners) : place);
    };
    point.back() = kernel.literal(x.rank() - 1 - axis);
    const Scalar unit = (kernel.load(grid, point) + real(1)) * real(0.5);
    Scalar position = op.align_corners ? unit * real.last() : (unit * real.size) - real(0.5);
    if (op.outside != ir::Outside::Zeros && op.mode != ir::ResizeMode::Cubic) {
      position = bring_inside(position);
    }
    Scalar pixel = kernel.unary(
        op.mode == ir::ResizeMode::Nearest ? UnaryKind::Round : UnaryKind::Floor, position);
    if (op.mode != ir::ResizeMode::Nearest) {
      const std::vector<Scalar> weights = tap_weights(real, position - pixel, op.mode);
      const Scalar tap = taps.emplace_back(kernel.axis(
          std::ssize(weights), weights.size() == 2 ? AxisRole::Unrolled : AxisRole::Serial));
      weight = weight * pick(tap, weights);
      pixel = pixel + kernel.cast(tap - kernel.literal((std::ssize(weights) / 2) - 1), dtype);
    }
    const Scalar inside = bring_inside(pixel);
    if (op.outside == ir::Outside::Zeros) {
      is_inside = is_inside & kernel.binary(BinaryKind::Equal, inside, pixel);
    }
    // Beyond 2^24, the last pixel may have been rounded up.
    const Scalar found = kernel.cast(kernel.cast(inside, DType::Int32), index_type);
    source[axis] =
        kernel.select(found < kernel.size(x.shape[axis]), found, kernel.size(x.shape[axis] - 1));
  }
  const Scalar term = kernel.cast(kernel.load(x, source), dtype) * weight;
  const Scalar sum = kernel.reduce(ir::ReduceKind::Sum,
                                   kernel.select(is_inside, term, kernel.constant(0, dtype)), taps);
  result.write(kernel, index, kernel.cast(sum, arithmetic_type(x.dtype)));
  site.target().launch("grid sample", std::move(kernel));
}

void lower_roi_align(Site& site) {
  const auto& op = site.op<ir::RoiPool>();
  const View x = site.input(0);
  const View regions = site.input(1);
  const View samples = site.input(2);
  const Result result = site.result(x.order());
  const DType dtype = arithmetic_type(x.dtype);
  Kernel kernel;
  const Index index = kernel.parallel_axes(result.view.shape, x.order());
  const CheckedIndex sample(kernel.load(samples, {index[0]}), x.shape[0]);

  Index source = {sample.position, index[1], {}, {}};
  Index loops;
  Index taps;
  Scalar weight = kernel.constant(1, dtype);
  Scalar count = weight;
  for (const int axis : {2, 3}) {
    const Coordinates real(kernel, dtype, x.shape[axis]);
    const auto corner = [&](int i) {
      return kernel.cast(kernel.load(regions, {index[0], kernel.literal(i - axis)}), dtype);
    };
    const Scalar start = corner(3);
    const Scalar given = (corner(5) - start) * real(op.scale);
    const Scalar extent = op.half_pixel ? given : kernel.binary(BinaryKind::Max, given, real(1));
    const Scalar bins = real(static_cast<double>(result.view.shape[axis]));
    const Scalar step = extent / bins;
    const Scalar edge = (start * real(op.scale)) - real(op.half_pixel ? 0.5 : 0);
    const Scalar origin = edge + (step * kernel.cast(index[axis], dtype));
    Scalar is_sane = kernel.unary(UnaryKind::Abs, edge + extent) < real(HUGE_VAL);
    if (op.sampling <= 0) {
      is_sane =
          is_sane & kernel.binary(BinaryKind::LessEqual, step, real(ir::RoiPool::most_samples));
    }
    const Scalar number = kernel.cast(index[0], DType::Int64);
    const Scalar is_finite = kernel.checked(is_sane, Fault::RegionNotFinite, number, number);

    const BinSamples bin(kernel, op, real, extent, bins, origin, is_finite);
    loops.push_back(bin.loop);
    count = count * kernel.binary(BinaryKind::Max, bin.count, real(0));
    const Scalar tap = taps.emplace_back(kernel.axis(2, AxisRole::Unrolled));
    const Scalar position = origin + ((bin.number + real(0.5)) * step / bin.count);
    const Scalar counts = is_finite & kernel.binary(BinaryKind::LessEqual, real(-1), position) &
                          kernel.binary(BinaryKind::LessEqual, position, real.size);
    const Scalar clamped = real.clamped(position);
    const Scalar below = kernel.unary(UnaryKind::Floor, clamped);
    weight =
        weight *
        kernel.select(counts, pick(tap, tap_weights(real, clamped - below, ir::ResizeMode::Linear)),
                      real(0));
    const Scalar pixel = kernel.cast(kernel.cast(below, DType::Int32), index_type) + tap;
    source[axis] =
        kernel.select(pixel < kernel.size(x.shape[axis]), pixel, kernel.size(x.shape[axis] - 1));
  }
  loops.insert(loops.end(), taps.begin(), taps.end());
  const Scalar share = weight * kernel.load(x, source, sample.fits);
  const Scalar pooled = op.mode == ir::RoiMode::AlignMax
                            ? kernel.reduce(ir::ReduceKind::Max, share, loops)
                            : kernel.reduce(ir::ReduceKind::Sum, share, loops) / count;
  const Scalar zero = kernel.constant(0, dtype);
  result.write(kernel, index, kernel.select(zero < count, pooled, zero));
  site.target().launch("roi align", std::move(kernel));
}

}  // namespace offramp::gpu
