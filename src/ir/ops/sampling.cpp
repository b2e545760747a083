#include "ir/ops/sampling.hpp"

#include "ir/ops/gather.hpp"
#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

void require_sampled_axes(std::int64_t count) {
  constexpr std::int64_t most_axes = 4;
  if (count < 1 || count > most_axes) {
    fail<UnsupportedError>("only 1 to {} spatial axes can be sampled", most_axes);
  }
}

/// One of the pixels that each sample mixes.
struct SampleTap {
  Wire pixel;
  Wire weight;
  /// Absent if it always holds. Elsewhere `pixel` is only a stand-in, which may be NaN.
  Wire is_inside = {};
};

Wire reflect(Wire position, const Dim& size, bool align_corners) {
  const double low = align_corners ? 0 : -0.5;
  const Wire span = position.scalar_of(align_corners ? max(size - 1, 1) : size);
  const Wire phase = (position + -low).apply(BinaryKind::Mod, span * 2);
  return (span - (phase - span).apply(UnaryKind::Abs)) + low;
}

/// The bounds come out of a comparison, so that NaN becomes a valid pixel too.
Wire clamp_to_image(Wire position, const Dim& size) {
  const Wire zero = position.scalar(0);
  return where(zero < position, position.apply(BinaryKind::Min, zero.scalar_of(size - 1)), zero);
}

std::vector<SampleTap> interpolation_taps(Wire position, ResizeMode mode) {
  if (mode == ResizeMode::Nearest) {
    return {{position.apply(UnaryKind::Round), position.scalar(1)}};
  }
  const Wire base = position.apply(UnaryKind::Floor);
  const Wire ahead = position - base;
  const Wire behind = position.scalar(1) - ahead;
  if (mode == ResizeMode::Linear) {
    return {{base, behind}, {base + 1, ahead}};
  }
  constexpr double a = -0.75;
  const auto near = [](Wire x) { return (((x * (a + 2)) + -(a + 3)) * x * x) + 1; };
  return {{base + -1, ahead * behind * behind * a},
          {base, near(ahead)},
          {base + 1, near(behind)},
          {base + 2, behind * ahead * ahead * a}};
}

std::vector<SampleTap> axis_taps(Wire position, const Dim& size, const GridSample& how) {
  const auto bring_inside = [&](Wire place) {
    const bool reflected = how.outside == Outside::Reflection;
    return clamp_to_image(reflected ? reflect(place, size, how.align_corners) : place, size);
  };
  const bool moves_sample = how.outside != Outside::Zeros && how.mode != ResizeMode::Cubic;
  std::vector<SampleTap> taps =
      interpolation_taps(moves_sample ? bring_inside(position) : position, how.mode);
  for (SampleTap& tap : taps) {
    const Wire inside = bring_inside(tap.pixel);
    if (how.outside == Outside::Zeros) {
      tap.is_inside = equal(inside, tap.pixel);
    }
    tap.pixel = inside.cast(DType::Int64);
  }
  return taps;
}

}  // namespace

Wire GridSample::sample(Wire x, const Wires& positions) const {
  require_sampled_axes(std::ssize(positions));
  std::vector<SampleTap> taps = axis_taps(positions[0], x.size(2), *this);
  for (int axis = 1; axis < std::ssize(positions); ++axis) {
    std::vector<SampleTap> combined;
    for (const SampleTap& inner : axis_taps(positions[axis], x.size(axis + 2), *this)) {
      for (const SampleTap& outer : taps) {
        combined.push_back({(outer.pixel * outer.pixel.scalar_of(x.size(axis + 2))) + inner.pixel,
                            outer.weight * inner.weight,
                            outer.is_inside ? outer.is_inside & inner.is_inside : Wire()});
      }
    }
    taps = std::move(combined);
  }
  const Wire pixels = x.reshape({x.size(0), x.size(1), product(x.sizes_from(2))}).transposed();
  Wire total;
  for (const SampleTap& tap : taps) {
    const Wire values = pixels.apply(GatherNd{1}, {tap.pixel.unsqueeze(2)});
    const Wire term = values.cast(tap.weight.dtype()) * tap.weight.unsqueeze(-1);
    total = plus_optional(
        tap.is_inside ? where(tap.is_inside.unsqueeze(-1), term, term.scalar(0)) : term, total);
  }
  return total.transposed().cast(x.dtype());
}

Types GridSample::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  const Type& grid = inference.input(1);
  require_sampled_axes(x.rank() - 2);
  require_float(grid, "the grid");
  require_rank(grid, x.rank(), "the grid");
  inference.require_equal(grid.shape.front(), x.shape.front(), "the batch size of the grid");
  inference.require_equal(grid.shape.back(), x.rank() - 2, "the last axis of the grid");
  inference.require_at_least(product(std::span(x.shape).subspan(2)), 1, "the number of pixels");
  Type result = x;
  std::copy(grid.shape.begin() + 1, grid.shape.end() - 1, result.shape.begin() + 2);
  return {result};
}

ValueIds GridSample::expand(Builder& builder, const ValueIds& inputs) const {
  const Wire x(builder, inputs[0]);
  const Wire grid = Wire(builder, inputs[1]).widened();
  const Dims output = grid.sizes(1, grid.rank() - 1);
  const Wire points = grid.reshape({x.size(0), product(output), x.rank() - 2});
  Wires positions;
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Wire unit = (points.at(2, x.rank() - 1 - axis) + 1) * 0.5;
    positions.push_back(align_corners ? unit * unit.scalar_of(x.size(axis) - 1)
                                      : (unit * unit.scalar_of(x.size(axis))) + -0.5);
  }
  return {sample(x, positions).reshape(joined(x.sizes(0, 2), output)).id()};
}

}  // namespace offramp::ir
