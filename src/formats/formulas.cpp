#include "formats/formulas.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/ops/elementwise.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/softmax.hpp"
#include "ir/ops/support.hpp"
#include "ir/rewrite.hpp"

namespace offramp::formats {
namespace {

using ir::BinaryKind;
using ir::UnaryKind;

/// Beyond any real axis, yet safe to compute with.
constexpr std::int64_t far = std::int64_t{1} << 48;

/// The position that `bound` means along an axis of `size`, clamped to [low, high].
Dim resolve_bound(Dim bound, const Dim& size, const Dim& low, const Dim& high) {
  // Exporters write the limits of int32 as well as those of int64 for "to the end".
  const std::int64_t open_end = size.is_constant() ? far : std::numeric_limits<std::int32_t>::max();
  if (bound.lower_bound() >= open_end || bound == size) {
    return high;
  }
  if (bound.upper_bound() <= -open_end) {
    return low;
  }
  if ((bound == 0 || bound == -size) && low == 0) {
    return 0;
  }
  if (bound.lower_bound() >= 0) {
    return min(bound, high);
  }
  bound = max(min(bound, far), -far);
  return min(max(bound + (is_less(bound, 0) * size), low), high);
}

Wire crop(Wire x, const Dims& before, const Dims& after) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim start = max(-before[axis], 0);
    x = x.narrow(axis, start, x.size(axis) - start - max(-after[axis], 0));
  }
  return x;
}

/// A float that is known to be a whole number, as a size. Exporters cast sizes to float for Range.
std::optional<Dim> as_size(Wire value) {
  const ir::Builder& builder = value.builder();
  if (!is_float(value.dtype())) {
    return dim_of(value);
  }
  if (const std::optional<double> known = ir::scalar_constant(builder.graph(), value.id())) {
    const bool whole = *known == std::floor(*known) && std::abs(*known) < 0x1p53;
    return whole ? std::optional<Dim>(static_cast<std::int64_t>(*known)) : std::nullopt;
  }
  if (builder.graph().produced_by<ir::Cast>(value.id()) != nullptr &&
      bit_width(value.dtype()) >= 32) {
    const auto source =
        builder.known_dims(builder.graph().node(builder.graph().producer(value.id())).input(0));
    if (source && source->size() == 1) {
      return source->front();
    }
  }
  return std::nullopt;
}

Dim range_length(Wire start, Wire limit, Wire delta) {
  const std::optional<Dim> first = as_size(start);
  const std::optional<Dim> end = as_size(limit);
  const std::optional<Dim> step = as_size(delta);
  if (first && end && step) {
    start.builder().require_at_least(max(*step, -*step), 1, "the magnitude of the step");
    return max(ceil_div(*end - *first, *step), 0);
  }
  const auto exact = [](Wire value) { return value.item().cast(DType::Float64); };
  const Wire span = exact(limit) - exact(start);
  return max(dim_of((span / exact(delta)).apply(UnaryKind::Ceil)), 0);
}

}  // namespace

Dims dims_of(Wire value) {
  if (const Tensor* known = value.constant()) {
    return to_dims(to_ints(*known));
  }
  const Wire integers = is_float(value.dtype()) ? value.cast(DType::Int64) : value;
  if (std::optional<Dims> elements = value.builder().read_dims(integers.id())) {
    return *elements;
  }
  throw ir::NotYetKnown{constants_of(value.shape()) ? ir::Detail::Contents : ir::Detail::Sizes,
                        value.id()};
}

Dim dim_of(Wire value) {
  return dims_of(value.rank() == 0 || value.shape() == Dims{1} ? value : value.item()).front();
}

Dims broadcast_shapes(const ir::Builder& builder, const Dims& a, const Dims& b) {
  ir::Inference inference({});
  Dims result = inference.broadcast(a, b);
  for (ir::Guard& guard : inference.guards()) {
    guard.subject = fmt::format("{}: {}", describe(builder.sources().front()), guard.subject);
    builder.graph().add_guard(std::move(guard));
  }
  return result;
}

void slice_axis(ir::Slice& slice, int axis, const Dim& start, const Dim& end, std::int64_t step,
                bool may_start_outside) {
  if (step == 0) {
    fail<ModelError>("a step of 0 is not allowed");
  }
  step = std::clamp(step, -far, far);
  const Dim size = slice.sizes[axis];
  const Dim last = step > 0 ? size : size - 1;
  const Dim first = resolve_bound(start, size, may_start_outside && step < 0 ? -1 : 0, last);
  const Dim stop = resolve_bound(end, size, step > 0 ? 0 : -1, last);
  // The last few elements, spelled so that the count is recognisably at most `size`.
  const bool is_tail = step > 0 && stop == size && start.upper_bound() < 0 &&
                       start.lower_bound() > std::numeric_limits<std::int32_t>::min() + 1;
  const Dim span = is_tail ? min(-start, size) : stop - first;
  const Dim count = ceil_div(step > 0 ? span : -span, std::abs(step));
  slice.starts[axis] = first;
  slice.steps[axis] = step;
  slice.sizes[axis] = count == size ? size : max(step > 0 ? count : min(count, size), 0);
}

Wire pad_or_crop(Wire x, ir::PadMode mode, const Dims& before, const Dims& after, Wire fill) {
  ir::Pad op{mode, {}, {}};
  for (int axis = 0; axis < x.rank(); ++axis) {
    op.before.push_back(max(before[axis], 0));
    op.after.push_back(max(after[axis], 0));
  }
  if (op.before == op.after && op.before == Dims(x.rank(), 0)) {
    return crop(x, before, after);
  }
  // Cropping may remove constant padding, whereas the other modes repeat only what is left.
  return mode == ir::PadMode::Constant ? crop(x.apply(op, {fill}), before, after)
                                       : crop(x, before, after).apply(op);
}

Wires split(Wire x, int axis, const Dims& lengths) {
  Wires parts;
  Dim start = 0;
  for (const Dim& length : lengths) {
    parts.push_back(x.narrow(axis, start, length));
    start = start + length;
  }
  x.builder().require_equal(start, x.size(axis), "the sum of the parts");
  return parts;
}

Wire tile(Wire x, const Dims& repeats) {
  ir::require_count(repeats.size(), x.rank(), "repeats");
  Dims apart;
  Dims repeated;
  Dims result;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] != 1) {
      apart.emplace_back(1);
      repeated.push_back(repeats[axis]);
    }
    apart.push_back(x.size(axis));
    repeated.push_back(x.size(axis));
    result.push_back(x.size(axis) * repeats[axis]);
  }
  return x.reshape(apart).broadcast(repeated).reshape(result);
}

Wire depth_to_space(Wire x, const Dim& block, bool is_depth_last) {
  x.builder().require_at_least(block, 1, "the block size");
  const Dims& in = x.of_rank(4).shape();
  const Dim depth = floor_div(in[1], block * block);
  const Wire moved =
      is_depth_last
          ? x.reshape({in[0], block, block, depth, in[2], in[3]}).transpose({0, 3, 4, 1, 5, 2})
          : x.reshape({in[0], depth, block, block, in[2], in[3]}).transpose({0, 1, 4, 2, 5, 3});
  return moved.reshape({in[0], depth, in[2] * block, in[3] * block});
}

Wire space_to_depth(Wire x, const Dim& block, bool is_depth_last) {
  x.builder().require_at_least(block, 1, "the block size");
  const Dims& in = x.of_rank(4).shape();
  const Dim height = floor_div(in[2], block);
  const Dim width = floor_div(in[3], block);
  return x.reshape({in[0], in[1], height, block, width, block})
      .transpose(is_depth_last ? AxisOrder{0, 3, 5, 1, 2, 4} : AxisOrder{0, 1, 3, 5, 2, 4})
      .reshape({in[0], in[1] * block * block, height, width});
}

Dim same_padding(const ir::Window& window, int axis, const Dim& size) {
  const std::int64_t stride = window.strides[axis];
  const Dim reach = ((ceil_div(size, stride) - 1) * stride) + window.extent(axis);
  return max(reach - size, 0);
}

Wire normalize_across_channels(Wire x, std::int64_t size, double alpha, double beta, double bias) {
  x.builder().require_at_least(size, 1, "the size of the neighbourhood");
  const Wire squares = (x * x).reshape({x.size(0), 1, x.size(1), product(x.sizes_from(2))});
  const ir::Window across_channels{{size, 1}, {1, 1}, {1, 1}, {(size - 1) / 2, 0}, {size / 2, 0}};
  const Wire means = squares.apply(ir::Pool{ir::PoolKind::Average, across_channels, false, true});
  const Wire base = (means.reshape(x.shape()) * alpha) + bias;
  return x * base.apply(BinaryKind::Pow, -beta);
}

Wire reverse_sequences(Wire x, Wire lengths, std::int64_t time_axis, std::int64_t batch_axis) {
  const int time = x.axis(time_axis);
  const Wire steps = x.iota(x.size(time)).along(time, x.rank());
  const Wire ends = lengths.along(x.axis(batch_axis), x.rank());
  const Wire sources = where(steps < ends, (ends + -1) - steps, steps);
  return x.apply(ir::GatherElements{time}, {sources.broadcast(x.shape())});
}

Wire range(Wire start, Wire limit, Wire delta) {
  const DType dtype = is_float(start.dtype()) ? start.widened().dtype() : start.dtype();
  Wire values = start.iota(range_length(start, limit, delta)).cast(dtype);
  if (ir::scalar_constant(start.builder().graph(), delta.id()) != 1) {
    values = values * delta.item().cast(dtype);
  }
  if (ir::scalar_constant(start.builder().graph(), start.id()) != 0) {
    values = values + start.item().cast(dtype);
  }
  return values.cast(start.dtype());
}

/// A sample's class is the number of classes whose running total of chances it has passed.
Wire draw_classes(Wire logits, Wire draws, DType dtype) {
  const Wire totals = logits.cast(DType::Float64)
                          .apply(ir::Softmax{1})
                          .apply(ir::Cumulative{ir::ReduceKind::Sum, 1});
  const Wire passed = totals.narrow(1, 0, logits.size(1) - 1).unsqueeze(1) <= draws.unsqueeze(2);
  return sum(passed.cast(dtype), {2}).squeeze(2);
}

}  // namespace offramp::formats
