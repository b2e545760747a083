#include "ir/ops/overlap_add.hpp"

#include "ir/ops/pad.hpp"
#include "ir/ops/support.hpp"
#include "ir/wire.hpp"
#include "support/checked.hpp"

namespace offramp::ir {
namespace {

/// Overlap-add along one axis, from [A, taps, B, blocks, C] to [A * B, length, C]. The result
/// starts at the padding, and reaches at least to its end.
Wire add_overlaps(Wire x, std::int64_t taps, std::int64_t stride, std::int64_t dilation) {
  // Neighbouring taps that no two blocks share are placed together.
  const std::int64_t together = dilation == 1 ? stride : 1;
  constexpr std::int64_t most_terms = 4096;
  if (divide_up(taps, together) > most_terms) {
    fail<UnsupportedError>("blocks of {} at a stride of {} need more than {} sums", taps, stride,
                           most_terms);
  }
  const Dim rows = x.size(0) * x.size(2);
  const Dim& blocks = x.size(3);
  const Dim& inner = x.size(4);
  const auto padded = [](Wire y, int axis, const Dim& before, const Dim& after) {
    Pad pad{PadMode::Constant, Dims(3, 0), Dims(3, 0)};
    pad.before[axis] = before;
    pad.after[axis] = after;
    return y.apply(std::move(pad));
  };
  Wire total;
  for (std::int64_t tap = 0; tap < taps; tap += together) {
    const std::int64_t count = std::min(together, taps - tap);
    const Wire some =
        x.narrow(1, tap, count).move_axis(1, 3).reshape({rows, blocks, inner * count});
    const Wire spread =
        padded(some, 2, 0, inner * (stride - count)).reshape({rows, blocks * stride, inner});
    total = plus_optional(padded(spread, 1, Dim(tap) * dilation, Dim(taps - 1 - tap) * dilation),
                          total);
  }
  return total;
}

}  // namespace

Dims OverlapAdd::window_counts() const {
  Dims counts;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim padded = image[axis] + window.pads_before[axis] + window.pads_after[axis];
    counts.push_back(floor_div(padded - window.extent(axis), window.strides[axis]) + 1);
  }
  return counts;
}

void OverlapAdd::fields(Fields& fields) const {
  window.fields(fields);
  fields("image", image);
}

Types OverlapAdd::infer(Inference& inference) const {
  const Type& x = inference.input(0);
  require_rank(x, 3, "the input");
  window.check(static_cast<int>(image.size()));
  for (const Dim& size : image) {
    inference.require_at_least(size, 0, "the size of the image");
  }
  const Dim taps = product(to_dims(window.kernel));
  const Type result{x.dtype, joined({x.shape[0], floor_div(x.shape[1], taps)}, image)};
  inference.require_equal(x.shape[1], result.shape[1] * taps, "axis 1, in whole blocks,");
  inference.require_equal(x.shape[2], product(window.output_sizes(inference, result)),
                          "the number of blocks");
  return {result};
}

/// Each axis in turn goes from its taps and windows to its place in the image.
ValueIds OverlapAdd::expand(Builder& builder, const ValueIds& inputs) const {
  Wire x(builder, inputs[0]);
  Dims taps = to_dims(window.kernel);
  const Dims leading = {x.size(0), floor_div(x.size(1), product(taps))};
  Dims sizes = window_counts();
  for (int axis = 0; axis < window.rank(); ++axis) {
    taps[axis] = 1;
    const Dim before = product(taps) * product(Dims(sizes.begin(), sizes.begin() + axis));
    const Dim after = product(Dims(sizes.begin() + axis + 1, sizes.end()));
    x = add_overlaps(x.reshape({product(leading), window.kernel[axis], before, sizes[axis], after}),
                     window.kernel[axis], window.strides[axis], window.dilations[axis])
            .narrow(1, window.pads_before[axis], image[axis]);
    sizes[axis] = image[axis];
  }
  return {x.reshape(joined(leading, image)).id()};
}

double OverlapAdd::flops(const Types& inputs, const Types& /*outputs*/) const {
  return count_elements(inputs[0].shape);
}

}  // namespace offramp::ir
