#include "ir/ops/norm.hpp"

#include <array>
#include <numeric>

#include "support/ranges.hpp"
#include "toolkits/gpu/lower/lower.hpp"
#include "toolkits/gpu/lower/rows.hpp"

namespace offramp::gpu {
namespace {

using ir::ReduceKind;

std::vector<int> axes_from(int first, std::size_t rank) {
  std::vector<int> axes(rank - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

/// A level, the mean as measured from it, and the variance. With a row's first element as its
/// level, the mean's error follows the row's spread and not its size.
using Moments = std::array<Scalar, 3>;

Scalar squared(Scalar x) {
  return x * x;
}

Moments moments_of(Rows& rows, bool subtracts_mean) {
  if (!subtracts_mean) {
    const Scalar zero = rows.kernel.constant(0, rows.x.dtype());
    return {zero, zero, rows.reduce(ReduceKind::Mean, squared(rows.x))};
  }
  const Scalar level = rows.data.read(rows.kernel, rows.nest.row_start);
  const Scalar mean = rows.reduce(ReduceKind::Mean, rows.x - level);
  return {level, mean, rows.reduce(ReduceKind::Mean, squared(rows.x - level - mean))};
}

/// A norm over the last axes of its data.
struct Normalization {
  ir::Norm op;
  const char* name;
  Formula data;
  Result result;
  /// The scale and the bias, where the node has them.
  std::array<std::optional<View>, 2> parameters;

  std::vector<int> axes() const { return axes_from(op.first_axis, data.shape.size()); }

  void apply(const Split& split) {
    data = split(data);
    result = split(result);
    for (std::optional<View>& view : parameters) {
      view = view ? std::optional(split(*view)) : std::nullopt;
    }
  }

  std::vector<View*> parameter_views() {
    std::vector<View*> views;
    for (std::optional<View>& view : parameters) {
      if (view) {
        views.push_back(&*view);
      }
    }
    return views;
  }

  Scalar inverse_deviation(Scalar variance) const {
    Kernel& kernel = *variance.kernel;
    const Scalar padded = variance + kernel.constant(op.epsilon, variance.dtype());
    return kernel.unary(ir::UnaryKind::Reciprocal, kernel.unary(ir::UnaryKind::Sqrt, padded));
  }

  void finish(Site& site, Rows& rows, Scalar level, Scalar mean, Scalar factor) const {
    const auto load = [&](const View& view) {
      return rows.kernel.cast(rows.kernel.load(view, rows.nest.index), rows.x.dtype());
    };
    Scalar y = (op.subtract_mean ? rows.x - level - mean : rows.x) * factor;
    y = parameters[0] ? y * load(*parameters[0]) : y;
    rows.finish(site, name, parameters[1] ? y + load(*parameters[1]) : y);
  }

  void in_one_kernel(Site& site) {
    Rows rows(data, result, axes(), parameter_views());
    const auto [level, mean, variance] = moments_of(rows, op.subtract_mean);
    finish(site, rows, level, mean, inverse_deviation(variance));
  }

  /// Takes the moments of equal parts along `inner`, joins them, and then goes over the data again.
  /// The joined ones are repeated along `spread`, if that is an axis, so that they load as vectors.
  void in_three_kernels(Site& site, std::vector<int> inner, int spread) {
    const Split split = Split::of_rows(data, inner);
    apply(split);
    inner = split(inner);
    const DType dtype = arithmetic_type(data.expr.steps().back().dtype);
    const auto three = [&](const Shape& shape, const AxisOrder& order) {
      const auto make = [&] { return site.temporary(dtype, shape, order); };
      return std::array{make(), make(), make()};
    };
    const auto store = [&](Rows& rows, const std::array<View, 3>& to, const Moments& it,
                           const char* step) {
      rows.kernel.store(to[1], rows.nest.index, it[1]);
      rows.kernel.store(to[2], rows.nest.index, it[2]);
      rows.finish(site, step, it[0]);
    };

    std::array<View, 3> parts = three(reduced(data.shape, inner), data.order());
    std::array<View, 3> to = parts;
    Rows first(data, Result::of(to[0]), inner, {&to[1], &to[2]});
    store(first, to, moments_of(first, op.subtract_mean), "moments of parts");

    // A new first axis stands for `spread`.
    const std::int64_t copies = spread < 0 ? 1 : data.shape[spread];
    AxisOrder order = axes_from(1, data.shape.size() + 1);
    order.push_back(0);
    std::array<View, 3> whole = three(joined({copies}, reduced(data.shape, axes())), order);
    for (View& view : parts) {
      view = view.broadcast_to(joined({copies}, view.shape));
    }
    to = whole;
    Rows second(Formula::of(parts[0]), Result::of(to[0]),
                axes_from(op.first_axis + 1, order.size()), {&parts[1], &parts[2], &to[1], &to[2]});
    const Scalar level = second.data.read(second.kernel, second.nest.row_start);
    const Scalar own = (second.x - level) + second.kernel.load(parts[1], second.nest.index);
    const Scalar mean = second.reduce(ReduceKind::Mean, own);
    const Scalar variance = second.reduce(
        ReduceKind::Mean, second.kernel.load(parts[2], second.nest.index) + squared(own - mean));
    store(second, to, {level, mean, inverse_deviation(variance)}, "moments");

    std::vector<View*> views = parameter_views();
    for (View& view : whole) {
      if (spread >= 0) {
        view.shape[spread + 1] = copies;
        view.strides[spread + 1] = 1;
      }
      view.shape.erase(view.shape.begin());
      view.strides.erase(view.strides.begin());
      views.push_back(&view);
    }
    Rows third(data, result, {}, views);
    const auto load = [&](int i) { return third.kernel.load(whole[i], third.nest.index); };
    finish(site, third, load(0), load(1), load(2));
  }
};

Normalization read_norm(Site& site, const ir::Norm& op, const char* name) {
  const std::array parameters = {site.optional_input(1), site.optional_input(2)};
  const Formula data = site.data();
  return {op, name, data, site.result(data.order()), parameters};
}

}  // namespace

void lower_norm(Site& site) {
  const auto& op = site.op<ir::Norm>();
  Normalization it = read_norm(site, op, op.subtract_mean ? "layer norm" : "rms norm");
  constexpr std::int64_t long_row = 1 << 16;
  const std::int64_t rows = element_count(reduced(it.data.shape, it.axes()));
  if (is_worth_splitting(site, it.data.shape) && rows < site.target().cores() &&
      element_count(it.data.shape) >= rows * long_row) {
    it.in_three_kernels(site, it.axes(), -1);
  } else {
    it.in_one_kernel(site);
  }
}

void lower_group_norm(Site& site) {
  const auto& op = site.op<ir::GroupNorm>();
  Normalization it = read_norm(site, {2, op.epsilon}, "group norm");
  const int rank = static_cast<int>(it.data.shape.size());
  for (View* view : it.parameter_views()) {
    view->shape.resize(rank - 1, 1);
    view->strides.resize(rank - 1, 0);
  }
  it.apply(Split{rank, 1, site.bindings()(op.groups)});
  if (rank > 2 && is_worth_splitting(site, it.data.shape)) {
    it.in_three_kernels(site, axes_from(3, rank + 1), 2);
  } else {
    it.in_one_kernel(site);
  }
}

}  // namespace offramp::gpu
