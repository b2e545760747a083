#include "ir/ops/scatter.hpp"

#include "ir/ops/support.hpp"
#include "support/ranges.hpp"
#include "toolkits/gpu/lower/indices.hpp"
#include "toolkits/gpu/lower/lower.hpp"
#include "toolkits/gpu/lower/sort.hpp"

// The updates are sorted by their targets, and each element of the result looks for its own. So no
// two threads write one place, and repeated indices give the same result in every run.

namespace offramp::gpu {
namespace {

using ir::BinaryKind;

Index all_axes(Kernel& kernel, const View& view) {
  return kernel.parallel_axes(view.shape, view.order());
}

/// Views of [lines..., places, elements]: an update replaces the elements at one place of its line.
struct Scattering {
  View data;
  View updates;
  View result;
  std::optional<BinaryKind> combine;

  int place_axis() const { return data.rank() - 2; }
  /// For each update, in the views below.
  View new_keys(Site& site) const {
    return site.temporary(DType::Int64, {updates.shape.begin(), updates.shape.end() - 1},
                          row_major(data.rank() - 1));
  }
  static Index key_at(Index index, Scalar place) {
    index.pop_back();
    index.back() = place;
    return index;
  }
  Index moved(Index index, Scalar place) const {
    index[place_axis()] = place;
    return index;
  }

  /// Gives at each sorted update the combination of all up to it that have its target.
  View accumulate(Site& site, const View& order, const View& sorted) const {
    constexpr std::int64_t radix = 8;
    using enum ir::ReduceKind;
    const ir::ReduceKind kind = combine == BinaryKind::Add   ? Sum
                                : combine == BinaryKind::Mul ? Product
                                : combine == BinaryKind::Min ? Min
                                                             : Max;
    const auto new_values = [&] {
      return site.temporary(arithmetic_type(updates.dtype), updates.shape, row_major(data.rank()));
    };
    const std::array buffers = {new_values(), new_values()};
    View from = updates;
    for (std::int64_t span = 1, pass = 0; pass == 0 || span < sorted.shape.back();
         span *= radix, ++pass) {
      Kernel kernel;
      const Index index = all_axes(kernel, buffers[0]);
      const Scalar step = kernel.axis(radix, AxisRole::Serial);
      const Scalar place = index[place_axis()] - (step * kernel.size(span));
      const Scalar exists = kernel.within(place, sorted.shape.back());
      const Scalar counts =
          exists & kernel.binary(BinaryKind::Equal,
                                 kernel.load(sorted, key_at(index, place), exists),
                                 kernel.load(sorted, key_at(index, index[place_axis()])));
      const Scalar source =
          pass == 0 ? kernel.cast(kernel.load(order, key_at(index, place), exists), index_type)
                    : place;
      const Scalar term = kernel.select(counts, kernel.load(from, moved(index, source), counts),
                                        kernel.constant(identity_of(kind), from.dtype));
      from = buffers[pass % 2];
      kernel.store(from, index, kernel.reduce(kind, term, {step}));
      site.target().launch("combine updates", std::move(kernel));
    }
    return from;
  }

  /// `target_of` gives the place that the update at an index of [lines..., updates] goes to.
  void run(Site& site, const std::function<Scalar(Kernel&, const Index&)>& target_of) const {
    if (updates.size() == 0) {
      site.target().launch("copy", copy_kernel(data, result));
      return;
    }
    const auto keys_from = [&](const char* name, const auto& key_of) {
      View keys = new_keys(site);
      Kernel kernel;
      const Index index = all_axes(kernel, keys);
      kernel.store(keys, index, key_of(kernel, index));
      site.target().launch(name, std::move(kernel));
      return keys;
    };
    const View targets = keys_from("scatter targets", target_of);
    const std::int64_t count = targets.shape.back();
    const View order = sort_positions(site, targets, count, false);
    const View sorted = keys_from("gather", [&](Kernel& kernel, Index index) {
      index.back() = kernel.cast(kernel.load(order, index), index_type);
      return kernel.load(targets, index);
    });
    const View values = combine ? accumulate(site, order, sorted) : updates;

    Kernel kernel;
    const Index index = all_axes(kernel, result);
    Scalar has_line;
    for (int axis = 0; axis < place_axis(); ++axis) {
      if (updates.shape[axis] < result.shape[axis]) {
        has_line = has_line & (index[axis] < kernel.size(updates.shape[axis]));
      }
    }
    const Scalar own = kernel.cast(index[place_axis()], DType::Int64);
    const auto key = [&](Scalar place, Scalar only_if) {
      return kernel.load(sorted, key_at(index, place), only_if);
    };
    const Scalar end = partition_point(kernel, count, [&](Scalar place) {
      return kernel.binary(BinaryKind::LessEqual, key(place, has_line), own);
    });
    const Scalar last = kernel.cast(end, index_type) - kernel.literal(1);
    const Scalar exists = has_line & kernel.within(last, count);
    const Scalar is_updated = exists & kernel.binary(BinaryKind::Equal, key(last, exists), own);
    const Scalar source =
        combine ? last : kernel.cast(kernel.load(order, key_at(index, last), exists), index_type);
    const Scalar update = kernel.load(values, moved(index, source), is_updated);
    const Scalar old = kernel.load(data, index);
    kernel.store(
        result, index,
        kernel.select(is_updated, combine ? kernel.binary(*combine, old, update) : update, old));
    site.target().launch("scatter", std::move(kernel));
  }
};

}  // namespace

void lower_scatter_elements(Site& site) {
  const auto& op = site.op<ir::ScatterElements>();
  const View data = site.input(0);
  const AxisOrder order = ir::axes_last(data.rank(), {op.axis});
  const View indices = site.input(1).transposed(order);
  const auto in_lines = [&](const View& view) {
    View lines = view.transposed(order);
    lines.shape.push_back(1);
    lines.strides.push_back(0);
    return lines;
  };
  const Scattering it{in_lines(data), in_lines(site.input(2)),
                      in_lines(site.result(data.order()).view), op.combine};
  it.run(site, [&](Kernel& kernel, const Index& index) {
    return CheckedIndex(kernel.load(indices, index), data.shape[op.axis]).position;
  });
}

void lower_scatter_nd(Site& site) {
  const Shape shape = site.input_shape(0);
  const Shape given = site.input_shape(1);
  const std::int64_t depth = given.back();
  const std::int64_t count = element_count(std::span(given).first(given.size() - 1));
  const std::int64_t elements = element_count(std::span(shape).subspan(depth));
  const auto as_matrix = [](const View& dense, std::int64_t rows, std::int64_t columns) {
    return View{dense.dtype, {rows, columns}, {columns, 1}, dense.location};
  };
  const auto dense = [&](int i) {
    const View view = site.input(i);
    return site.input(i, row_major(view.rank()), view.dtype);
  };
  const std::int64_t places = element_count(shape) / elements;
  const View indices = as_matrix(dense(1), count, depth);
  const Scattering it{as_matrix(dense(0), places, elements), as_matrix(dense(2), count, elements),
                      as_matrix(site.result(row_major(static_cast<int>(shape.size())),
                                            device::LayoutPlanner::Gaps::Forbidden)
                                    .view,
                                places, elements),
                      site.op<ir::ScatterNd>().combine};
  it.run(site, [&](Kernel& kernel, const Index& index) {
    Scalar place = kernel.literal(0);
    for (std::int64_t axis = 0; axis < depth; ++axis) {
      const CheckedIndex found(kernel.load(indices, {index[0], kernel.literal(axis)}), shape[axis]);
      place = (place * kernel.size(shape[axis])) + found.position;
    }
    return place;
  });
}

}  // namespace offramp::gpu
