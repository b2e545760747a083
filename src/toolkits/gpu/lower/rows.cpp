#include "toolkits/gpu/lower/rows.hpp"

#include <algorithm>

#include "support/ranges.hpp"
#include "tensor/dtype.hpp"

namespace offramp::gpu {

Rows::Rows(Formula formula, Result target, const std::vector<int>& axes, std::vector<View*> others)
    : data(std::move(formula)), result(std::move(target)) {
  const std::vector<View*> own = views_of(&data, &result);
  others.insert(others.end(), own.begin(), own.end());
  nest = add_nest(kernel, data.shape, data.order(), axes, others);
  x = data.read(kernel, nest.index);
}

Scalar Rows::reduce(ir::ReduceKind kind, Scalar value) {
  if (kind != ir::ReduceKind::Mean) {
    return nest.row ? kernel.reduce(kind, value, {nest.row}) : value;
  }
  if (is_float(value.dtype())) {
    return reduce(ir::ReduceKind::Sum, value) /
           kernel.cast(kernel.size(nest.row_size), value.dtype());
  }
  const DType wide = is_signed_integer(value.dtype()) ? DType::Int64 : DType::UInt64;
  const Scalar count = kernel.cast(kernel.size(std::max<std::int64_t>(nest.row_size, 1)), wide);
  return kernel.cast(reduce(ir::ReduceKind::Sum, kernel.cast(value, wide)) / count, value.dtype());
}

void Rows::finish(Site& site, const char* name, Scalar value) {
  result.write(kernel, nest.index, value);
  site.target().launch(name, std::move(kernel));
}

Split Split::of_rows(const Formula& data, const std::vector<int>& axes) {
  constexpr std::int64_t least_part = 256;
  constexpr std::int64_t most_parts = 512;
  const std::int64_t length = element_count(permuted(data.shape, axes));
  Split best{static_cast<int>(data.shape.size()), axes.front(), 1};
  for (const int axis : data.order()) {
    std::int64_t parts = std::clamp<std::int64_t>(length / least_part, 1, most_parts);
    while (data.shape[axis] % parts != 0) {
      --parts;
    }
    // An outer axis leaves longer runs of neighbours.
    if (contains(axes, axis) && parts > 2 * best.parts) {
      best = {best.rank, axis, parts};
    }
  }
  return best;
}

View Split::operator()(View view) const {
  view.strides.insert(view.strides.begin(), rank - view.rank(), 0);
  view.shape.insert(view.shape.begin(), rank - view.rank(), 1);
  const std::int64_t count = view.shape[axis] == 1 ? 1 : parts;
  const std::int64_t length = view.shape[axis] /= count;
  view.strides.insert(view.strides.begin() + axis, length * view.strides[axis]);
  view.shape.insert(view.shape.begin() + axis, count);
  return view;
}

Formula Split::operator()(Formula formula) const {
  std::ranges::transform(formula.inputs, formula.inputs.begin(), *this);
  formula.shape[axis] /= parts;
  formula.shape.insert(formula.shape.begin() + axis, parts);
  return formula;
}

Result Split::operator()(Result result) const {
  std::ranges::transform(result.operands, result.operands.begin(), *this);
  result.view = (*this)(result.view);
  return result;
}

std::vector<int> Split::operator()(std::vector<int> axes) const {
  for (int& it : axes) {
    it += it >= axis ? 1 : 0;
  }
  return axes;
}

bool is_worth_splitting(const Site& site, const Shape& shape) {
  return site.target().cores() > 1 && element_count(shape) >= (1 << 17);
}

Shape reduced(Shape shape, const std::vector<int>& axes) {
  for (const int axis : axes) {
    shape[axis] = 1;
  }
  return shape;
}

}  // namespace offramp::gpu
