#include "backends/cpu/ops/pool_separable.hpp"

#include "backends/cpu/engine/quad.hpp"

namespace offramp::cpu {
namespace {

constexpr Index least_separable_width = 32;
/// The floats in a band of lines, which stays in the first-level cache.
constexpr Index pooled_band_size = 2048;

class SeparablePool {
 public:
  SeparablePool(Planner& planner, const ir::Pool& pool, const WindowGeometry& geometry,
                const View& in, Location out)
      : fold_(pool.kind == ir::PoolKind::Max ? FoldKind::Max : FoldKind::Sum),
        y_(geometry.y),
        x_(geometry.x),
        planes_(in.shape[0] * in.shape[1]),
        width_(round_up(x_.before + x_.input + x_.after, max_lanes)),
        band_(std::clamp<Index>(pooled_band_size / width_, 1, y_.output)),
        line_factors_(factors_along(pool, y_)),
        column_factors_(factors_along(pool, x_)),
        in_(in.location),
        out_(out),
        room_(planner.workspace((2 * band_ + 1) * width_ * sizeof(float))) {}

  void operator()(const Frame& frame) const {
    const Index bands = divide_up(y_.output, band_);
    const Index cost = band_ * width_ * (y_.kernel + x_.kernel) / 2;
    frame.for_ranges(planes_ * bands, cost, [&](Index begin, Index end, int thread) {
      // The padding of each line is written once, and a spare line lets the last windows run over.
      float* lines = frame.at(room_, thread);
      std::fill_n(lines, (band_ + 1) * width_, fold_ == FoldKind::Max ? -infinity : 0);
      for (Index i = begin; i < end; ++i) {
        const auto [plane, band] = divide(i, bands);
        compute(frame, plane, band * band_, lines);
      }
    });
  }

 private:
  /// An average's divisor is the product of one for each axis.
  static std::vector<float> factors_along(const ir::Pool& pool, const WindowGeometry::Axis& axis) {
    std::vector<float> factors(axis.output, 1);
    for (Index i = 0; pool.kind == ir::PoolKind::Average && i < axis.output; ++i) {
      const auto [first, end] = covered(axis, i);
      const Index count = pool.count_padding ? padded_taps(axis, i) : end - first;
      factors[i] /= static_cast<float>(std::max<Index>(count, 1));
    }
    return factors;
  }

  static std::pair<Index, Index> covered(const WindowGeometry::Axis& axis, Index position) {
    return {std::clamp<Index>(axis.source(position, 0), 0, axis.input),
            std::clamp<Index>(axis.source(position, axis.kernel), 0, axis.input)};
  }

  void compute(const Frame& frame, Index plane, Index first, float* lines) const {
    const auto fold = frame.kernels().fold(fold_).across_rows;
    const Index count = std::min(band_, y_.output - first);
    const float* in = frame.at(in_) + plane * y_.input * x_.input;
    for (Index i = 0; i < count; ++i) {
      const auto [top, end] = covered(y_, first + i);
      fold({in + top * x_.input, x_.input, nullptr, end - top, x_.input}, line_factors_[first + i],
           lines + i * width_ + x_.before, {});
    }
    float* windows = lines + (band_ + 1) * width_;
    fold({lines, 1, nullptr, x_.kernel, count * width_}, 1, windows, {});
    float* out = frame.at(out_) + (plane * y_.output + first) * x_.output;
    for (Index i = 0; i < count; ++i) {
      pick(windows + i * width_, out + i * x_.output);
    }
  }

  /// Keeps the windows that start a stride apart.
  void pick(const float* windows, float* out) const {
    const float* factors = column_factors_.data();
    const Index count = x_.output;
    const Index step = x_.stride;
    Index i = 0;
    for (; i + 4 <= count; i += 4) {
      const Quad low = load_quad(windows + i * step);
      const Quad four =
          step == 1 ? low
                    : __builtin_shufflevector(low, load_quad(windows + 2 * i + 3), 0, 2, 5, 7);
      store_quad(four * load_quad(factors + i), out + i);
    }
    for (; i < count; ++i) {
      out[i] = windows[i * step] * factors[i];
    }
  }

  FoldKind fold_;
  WindowGeometry::Axis y_;
  WindowGeometry::Axis x_;
  Index planes_;
  /// From one padded line to the next.
  Index width_;
  Index band_;
  std::vector<float> line_factors_;
  std::vector<float> column_factors_;
  Location in_;
  Location out_;
  Workspace room_;
};

}  // namespace

Index padded_taps(const WindowGeometry::Axis& axis, Index position) {
  const Index room = axis.input + axis.after - axis.source(position, 0);
  return std::min(axis.kernel, divide_up(std::max<Index>(room, 0), axis.dilation));
}

bool suits_separable_pool(const WindowGeometry& geometry) {
  const auto& [batch, z, y, x] = geometry;
  const auto is_plain = [](const WindowGeometry::Axis& axis) {
    return axis.dilation == 1 && axis.before >= 0 && axis.after >= 0 &&
           axis.source(axis.output - 1, axis.kernel) <= axis.input + axis.after;
  };
  // Every position of a line is computed, which a long window over few results does not repay.
  return z.input == 1 && z.output == 1 && z.kernel == 1 && z.before == 0 && is_plain(y) &&
         is_plain(x) && x.stride <= 2 && x.input >= least_separable_width &&
         x.output * x.stride * 2 >= x.input && std::max(x.before, x.after) <= x.input;
}

void plan_separable_pool(Planner& planner, const ir::Pool& pool, const WindowGeometry& geometry,
                         const View& in, Location out) {
  planner.add("pool planes", SeparablePool(planner, pool, geometry, in, out));
}

}  // namespace offramp::cpu
