#include "ir/preprocess.hpp"

#include <algorithm>
#include <cmath>

#include "ir/builder.hpp"
#include "ir/ops/views.hpp"
#include "support/fail.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::ir {
namespace {

constexpr int least_rank = 3;

void check(const Type& type, const Preprocessing& steps) {
  if (!type.is_shaped_tensor() || type.rank() < least_rank || !is_float(type.dtype)) {
    fail<InputError>("expected a float input such as [N, C, H, W], found {}", type);
  }
  if (!is_plain(steps.dtype) || !(is_float(steps.dtype) || is_integer(steps.dtype))) {
    fail<InputError>("expected images of integers or floats, found {}", steps.dtype);
  }
  const Dim& channels = type.shape[1];
  if (steps.swap_channels && channels.is_constant() && channels != 3) {
    fail<InputError>("swapping channels needs 3 of them, but the model takes {}", type);
  }
  for (const std::vector<double>* numbers : {&steps.mean, &steps.scale}) {
    const char* what = numbers == &steps.mean ? "mean" : "scale";
    if (numbers->size() > 1 && channels.is_constant() && channels != std::ssize(*numbers)) {
      fail<InputError>("the {} has {} numbers, but the model takes {}, with {} channels", what,
                       numbers->size(), type, channels);
    }
    if (!std::all_of(numbers->begin(), numbers->end(), [](double x) { return std::isfinite(x); })) {
      fail<InputError>("the {} must be finite, but is {}", what, bracketed(*numbers));
    }
  }
}

ValueId reverse_channels(Builder& builder, ValueId x) {
  const int rank = builder.rank(x);
  Slice slice{Dims(rank, 0), std::vector<std::int64_t>(rank, 1), builder.shape(x)};
  builder.require_equal(slice.sizes[1], 3, "the number of channels");
  slice.starts[1] = 2;
  slice.steps[1] = -1;
  return builder.add(std::move(slice), {x});
}

ValueId per_channel(Builder& builder, BinaryKind kind, ValueId x,
                    const std::vector<double>& numbers) {
  if (numbers.empty()) {
    return x;
  }
  Shape shape(builder.rank(x), 1);
  shape[1] = std::ssize(numbers);
  if (shape[1] > 1) {
    builder.require_equal(builder.shape(x)[1], shape[1], "the number of channels");
  }
  return builder.binary(kind, x, builder.constant(from_doubles(builder.dtype(x), shape, numbers)));
}

}  // namespace

ValueId add_preprocessed_input(Graph& graph, const std::string& name, const Type& type,
                               const Preprocessing& steps) {
  try {
    check(type, steps);
  } catch (const Error&) {
    rethrow_with_context(fmt::format("the preprocessing of '{}'", name));
  }
  const AxisOrder order = steps.channels_last ? channels_last(type.rank()) : row_major(type.rank());
  Builder builder(graph, Sources{{name, "Preprocess"}});
  ValueId x = graph.add_input(name, {steps.dtype, permuted(type.shape, order)});
  x = builder.transpose(builder.cast(x, type.dtype), inverse(order));
  x = steps.swap_channels ? reverse_channels(builder, x) : x;
  x = per_channel(builder, BinaryKind::Sub, x, steps.mean);
  return per_channel(builder, BinaryKind::Mul, x, steps.scale);
}

Shape shape_after(const Preprocessing& steps, const Shape& shape) {
  const int rank = static_cast<int>(shape.size());
  return steps.channels_last && rank >= least_rank ? permuted(shape, inverse(channels_last(rank)))
                                                   : shape;
}

}  // namespace offramp::ir
