#include "ir/ops/search.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "ir/ops/support.hpp"
#include "support/ranges.hpp"

namespace offramp::ir {
namespace {

using Keys = std::vector<std::int64_t>;

std::int64_t key_of(double value) {
  if (std::isnan(value)) {
    return std::numeric_limits<std::int64_t>::max();
  }
  const auto magnitude = std::bit_cast<std::int64_t>(std::abs(value));
  return value < 0 ? -magnitude : magnitude;
}

Keys string_keys(const Tensor& tensor) {
  const std::span<const std::string> strings = tensor.data<std::string>();
  std::vector<std::string_view> sorted(strings.begin(), strings.end());
  std::ranges::sort(sorted);
  Keys keys;
  for (const std::string& text : strings) {
    keys.push_back(std::ranges::lower_bound(sorted, text) - sorted.begin());
  }
  return keys;
}

/// Integers that compare as the elements do, so that one sort serves every dtype.
Keys sort_keys(const Tensor& tensor) {
  if (tensor.dtype() == DType::String) {
    return string_keys(tensor.contiguous());
  }
  if (is_float(tensor.dtype())) {
    const std::vector<double> values = to_doubles(tensor);
    Keys keys(values.size());
    std::transform(values.begin(), values.end(), keys.begin(), key_of);
    return keys;
  }
  Keys keys = to_ints(tensor);
  for (std::int64_t& key : keys) {
    key ^= tensor.dtype() == DType::UInt64 ? std::numeric_limits<std::int64_t>::min() : 0;
  }
  return keys;
}

}  // namespace

Types NonZero::infer(Inference& inference) const {
  return {{DType::Int64, {inference.input(0).rank(), Dim::unknown()}}};
}

void NonZero::evaluate(Evaluation& evaluation) const {
  const Tensor flags = cast(strided_input(evaluation, 0), DType::Bool);
  const std::span<const bool> set = flags.data<bool>();
  const std::int64_t count = std::ranges::count(set, true);
  const Tensor result = evaluation.allocate(DType::Int64, {flags.rank(), count});
  const std::span<std::int64_t> coordinates = result.data<std::int64_t>();
  Shape index(flags.rank(), 0);
  std::int64_t column = 0;
  for (const bool is_set : set) {
    for (int axis = 0; is_set && axis < flags.rank(); ++axis) {
      coordinates[(axis * count) + column] = index[axis];
    }
    column += is_set ? 1 : 0;
    next_index(index, flags.shape());
  }
  evaluation.set_output(0, result);
}

Types CountNonZero::infer(Inference& inference) const {
  return {{DType::Int64, {floor_div(product(inference.input(0).shape), block) + 1}}};
}

void CountNonZero::evaluate(Evaluation& evaluation) const {
  const Tensor flags = cast(strided_input(evaluation, 0), DType::Bool);
  const std::span<const bool> set = flags.data<bool>();
  const std::span<std::int64_t> counts = evaluation.allocate_output().data<std::int64_t>();
  for (std::size_t i = 0; i < set.size(); ++i) {
    counts[i / block] += set[i] ? 1 : 0;
  }
}

Types ListNonZero::infer(Inference& inference) const {
  return {{DType::Int64, {inference.input(0).rank(), count}}};
}

Types ArgTop::infer(Inference& inference) const {
  Type x = inference.input(0);
  require_number(x, "the input");
  require_axis(x, axis);
  inference.require_at_least(count, 0, "the number of elements to take");
  inference.require_at_least(x.shape[axis], count, "the size of the searched axis");
  x.shape[axis] = count;
  return {{DType::Int64, x.shape}};
}

void ArgTop::evaluate(Evaluation& evaluation) const {
  const Tensor& x = strided_input(evaluation, 0);
  const AxisOrder order = axes_last(x.rank(), {axis});
  const Keys keys = sort_keys(transposed_view(x, order));
  const Shape shape = evaluation.output_shape();
  std::vector<std::int64_t> candidates(keys.empty() ? 0 : x.shape()[axis]);
  std::vector<std::int64_t> winners;
  for (auto row = keys.begin(); row != keys.end(); row += std::ssize(candidates)) {
    std::iota(candidates.begin(), candidates.end(), 0);
    const auto end = candidates.begin() + shape[axis];
    std::partial_sort(candidates.begin(), end, candidates.end(),
                      [&](std::int64_t a, std::int64_t b) {
                        return row[a] == row[b] ? a < b : (row[a] > row[b]) == largest;
                      });
    winners.insert(winners.end(), candidates.begin(), end);
  }
  evaluation.set_output(0, restore_axes(Tensor::of(permuted(shape, order), winners), order));
}

Types UniqueRows::infer(Inference& inference) const {
  require_rank(inference.input(0), 2, "the input");
  const Type per_group{DType::Int64, {Dim::unknown()}};
  return {per_group, {DType::Int64, {inference.input(0).shape[0]}}, per_group};
}

void UniqueRows::evaluate(Evaluation& evaluation) const {
  const Tensor& x = strided_input(evaluation, 0);
  const Keys keys = sort_keys(x);
  const std::span<std::int64_t> group_of = evaluation.allocate_output(1).data<std::int64_t>();
  const std::int64_t width = x.shape()[1];
  std::map<Keys, std::vector<std::int64_t>> rows_with;
  for (std::int64_t row = 0; row < x.shape()[0]; ++row) {
    rows_with[{keys.begin() + (row * width), keys.begin() + ((row + 1) * width)}].push_back(row);
  }
  auto groups = transformed<std::vector<std::vector<std::int64_t>>>(
      rows_with, [&](auto& entry) { return std::move(entry.second); });
  if (!sorted) {
    std::ranges::sort(groups);
  }
  std::vector<std::int64_t> firsts;
  std::vector<std::int64_t> sizes;
  for (const std::vector<std::int64_t>& group : groups) {
    for (const std::int64_t row : group) {
      group_of[row] = std::ssize(firsts);
    }
    firsts.push_back(group.front());
    sizes.push_back(std::ssize(group));
  }
  evaluation.set_output(0, Tensor::of({std::ssize(groups)}, firsts));
  evaluation.set_output(2, Tensor::of({std::ssize(groups)}, sizes));
}

}  // namespace offramp::ir
