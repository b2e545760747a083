#include "toolkits/gpu/lower/selection.hpp"

#include "ir/ops/search.hpp"
#include "toolkits/gpu/lower/lower.hpp"

namespace offramp::gpu {
namespace {

constexpr std::int64_t selection_block = ir::CountNonZero::block;

/// Of the site's first input, as one row.
Selection non_zeros(Site& site) {
  const View given = site.input(0);
  const View dense = given.is_dense(row_major(given.rank()))
                         ? given
                         : site.copied(given, row_major(given.rank()), given.dtype);
  const View row{dense.dtype, {dense.size()}, {1}, dense.location};
  return {[row](Kernel& kernel, const Index& index, Scalar exists) {
            return kernel.cast(kernel.load(row, index, exists), DType::Bool);
          },
          row.size()};
}

}  // namespace

std::int64_t Selection::blocks() const {
  return (length / selection_block) + 1;
}

Kernel Selection::count_kernel(const View& counts) const {
  Kernel kernel;
  const Index block = kernel.parallel_axes(counts.shape, row_major(counts.rank()));
  const Scalar step = kernel.axis(selection_block, AxisRole::Row);
  Index index = block;
  index.back() = (block.back() * kernel.literal(selection_block)) + step;
  const Scalar exists = index.back() < kernel.size(length);
  const Scalar one = kernel.cast(exists & is_chosen(kernel, index, exists), DType::Int32);
  kernel.store(counts, block, kernel.reduce(ir::ReduceKind::Sum, one, {step}));
  return kernel;
}

Scalar Selection::place(Kernel& kernel, const View& ends, const Index& index, Scalar chosen) const {
  const Scalar block = kernel.quotient(index.back(), selection_block);
  const Scalar start = block * kernel.literal(selection_block);
  const Scalar step =
      kernel.axis_below(kernel.select(chosen, index.back() - start, kernel.literal(0)),
                        selection_block / 2, AxisRole::Serial);
  Index at = index;
  at.back() = start + step;
  const Scalar in_block = kernel.reduce(
      ir::ReduceKind::Sum, kernel.cast(is_chosen(kernel, at, {}), DType::Int32), {step});
  at.back() = block - kernel.literal(1);
  const Scalar before = kernel.load(ends, at, chosen & (kernel.literal(0) < block));
  return kernel.cast(before, index_type) + kernel.cast(in_block, index_type);
}

void lower_count_non_zero(Site& site) {
  const Selection selection = non_zeros(site);
  site.target().launch("count", selection.count_kernel(site.result({0}).view));
}

void lower_list_non_zero(Site& site) {
  const Selection selection = non_zeros(site);
  const View ends = site.input(1);
  const View result = site.result(row_major(2)).view;
  // The offsets are spelled out, so that one kernel serves every count, even a count of one.
  const View flat{result.dtype,
                  {((result.shape[0] - 1) * result.strides[0]) + result.shape[1] + 1},
                  {1},
                  result.location};
  Kernel kernel;
  const Index index = {kernel.axis(selection.length)};
  const Scalar chosen = selection.is_chosen(kernel, index, {});
  const Scalar place = selection.place(kernel, ends, index, chosen);
  const Scalar is_listed = chosen & (place < kernel.size(result.shape[1]));
  const Index coordinates = kernel.unflatten(index[0], site.input_shape(0));
  for (int axis = 0; axis < std::ssize(coordinates); ++axis) {
    kernel.store(flat, {kernel.size(axis * result.strides[0]) + place}, coordinates[axis],
                 is_listed);
  }
  site.target().launch("list", std::move(kernel));
}

}  // namespace offramp::gpu
