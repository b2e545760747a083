#include "toolkits/gpu/lower/window.hpp"

#include <algorithm>

#include "ir/ops/conv.hpp"
#include "ir/ops/pool.hpp"
#include "support/format.hpp"
#include "support/ranges.hpp"
#include "toolkits/gpu/lower/lower.hpp"

namespace offramp::gpu {
namespace {

using ir::ReduceKind;

/// The taps of a window, and the input position that each reads for one output position.
struct Taps {
  /// For reducing over.
  Index axes;
  /// Per spatial axis.
  Index tap;
  Index position;
  /// False in the padding; absent if there is none.
  Scalar inside;
};

/// Unrolls the innermost axes, as far as they have at most `unrolled` taps together.
Taps add_tap_axes(Kernel& kernel, const Window& window, std::int64_t unrolled) {
  Taps taps;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const std::int64_t size = window.kernel[axis];
    const bool is_short = element_count(std::span(window.kernel).subspan(axis)) <= unrolled;
    const AxisRole role = is_short ? AxisRole::Unrolled : AxisRole::Serial;
    taps.tap.push_back(size == 1 ? kernel.literal(0)
                                 : taps.axes.emplace_back(kernel.axis(size, role)));
  }
  return taps;
}

Taps slide(Kernel& kernel, const Window& window, std::int64_t unrolled, const Index& index,
           const Shape& input, const Shape& output) {
  Taps taps = add_tap_axes(kernel, window, unrolled);
  for (int axis = 0; axis < window.rank(); ++axis) {
    Scalar position = (index[axis + 2] * kernel.literal(window.strides[axis])) +
                      (taps.tap[axis] * kernel.literal(window.dilations[axis]));
    const std::int64_t last = ((output[axis + 2] - 1) * window.strides[axis]) +
                              ((window.kernel[axis] - 1) * window.dilations[axis]);
    if (window.pads_before[axis] != 0 || last >= input[axis + 2]) {
      position = position - kernel.size(window.pads_before[axis]);
      taps.inside = taps.inside & kernel.within(position, input[axis + 2]);
    }
    taps.position.push_back(position);
  }
  return taps;
}

/// The reverse: the input positions whose windows reach one output position.
Taps collect(Kernel& kernel, const Window& window, const Index& index, const Shape& input) {
  Taps taps = add_tap_axes(kernel, window, 0);
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Scalar scaled = index[axis + 2] + kernel.size(window.pads_before[axis]) -
                          (taps.tap[axis] * kernel.literal(window.dilations[axis]));
    const Scalar position = kernel.quotient(
        kernel.binary(ir::BinaryKind::Max, scaled, kernel.literal(0)), window.strides[axis]);
    const Scalar meets = kernel.binary(ir::BinaryKind::Equal,
                                       position * kernel.literal(window.strides[axis]), scaled);
    taps.inside = taps.inside & meets & (position < kernel.size(input[axis + 2]));
    taps.position.push_back(position);
  }
  return taps;
}

Index with_leading(Scalar first, Scalar second, Index rest) {
  rest.insert(rest.begin(), {first, second});
  return rest;
}

/// How many taps of a window an average counts.
Scalar count_taps(Kernel& kernel, const ir::Pool& op, const Window& window, const Taps& taps,
                  const View& x) {
  Scalar counted = taps.inside;
  if (op.count_padding) {
    counted = {};
    for (int axis = 0; axis < window.rank() && op.ceil_mode; ++axis) {
      counted = counted &
                (taps.position[axis] < kernel.size(x.shape[axis + 2] + window.pads_after[axis]));
    }
  }
  if (!counted) {
    return kernel.constant(static_cast<double>(element_count(window.kernel)), x.dtype);
  }
  return kernel.reduce(ReduceKind::Sum, kernel.cast(counted, arithmetic_type(x.dtype)), taps.axes);
}

}  // namespace

Window Window::of(const ir::Window& window, const Bindings& bindings) {
  return {window.kernel, window.strides, window.dilations, bindings(window.pads_before),
          bindings(window.pads_after)};
}

Convolution Convolution::of(Site& site, View x, View weights) {
  const std::optional<View> bias = site.optional_input(2);
  const int rank = x.rank();
  Convolution it{std::move(x), std::move(weights), site.result(channels_last(rank)), {}};
  const auto describe = [&](const auto& op) {
    it.window = Window::of(op.window, site.bindings());
    it.groups = op.groups;
  };
  it.transposed = anchor_of(site.node()).is<ir::ConvTranspose>();
  it.transposed ? describe(site.op<ir::ConvTranspose>()) : describe(site.op<ir::Conv>());
  if (bias) {
    View per_channel = *bias;
    per_channel.shape.resize(rank - 1, 1);
    per_channel.strides.resize(rank - 1, 0);
    it.result.add_first(per_channel, site.node().inputs[2], site.input_dtype(2));
  }
  return it;
}

std::string Convolution::name(const Shape& kernel) const {
  const bool depthwise = groups > 1 && groups == x.shape[1];
  return fmt::format("{}conv {}",
                     transposed  ? "transposed "
                     : depthwise ? "depthwise "
                                 : "",
                     join(kernel, "x"));
}

bool is_depthwise(const Site& site) {
  const auto* conv = anchor_of(site.node()).as<ir::Conv>();
  return conv != nullptr && conv->groups > 1 && site.input_shape(1)[1] == 1;
}

Kernel direct_kernel(const Convolution& convolution) {
  const auto& [x, weights, result, window, groups, transposed] = convolution;
  const Shape& shape = result.view.shape;
  const std::int64_t depth = x.shape[1] / groups;
  const std::int64_t outputs_per_group = shape[1] / groups;
  Kernel kernel;
  const Index index = kernel.parallel_axes(shape, channels_last(x.rank()));
  const std::int64_t unrolled = depth == 1 ? most_unrolled_taps : 0;
  Taps taps = transposed ? collect(kernel, window, index, x.shape)
                         : slide(kernel, window, unrolled, index, x.shape, shape);

  Scalar inner = kernel.literal(0);
  if (depth != 1) {
    constexpr std::int64_t worth_sharing = 16;
    inner = kernel.axis(depth, depth >= worth_sharing ? AxisRole::Row : AxisRole::Serial);
    taps.axes.push_back(inner);
  }
  const Scalar group =
      groups == 1 ? kernel.literal(0) : kernel.quotient(index[1], outputs_per_group);
  const Scalar channel = (depth == 1 ? group : group * kernel.size(depth)) + inner;
  const Scalar sample = kernel.load(x, with_leading(index[0], channel, taps.position), taps.inside);
  const Scalar weight = kernel.load(
      weights, transposed
                   ? with_leading(channel, kernel.remainder(index[1], outputs_per_group), taps.tap)
                   : with_leading(index[1], inner, taps.tap));
  result.write(kernel, index, kernel.reduce(ReduceKind::Sum, sample * weight, taps.axes));
  return kernel;
}

Shape shares_shape(const Convolution& convolution) {
  Shape shape = permuted(convolution.x.shape, channels_last(convolution.x.rank()));
  shape.back() = convolution.groups;
  return joined(joined(shape, convolution.window.kernel), {convolution.weights.shape[1]});
}

View weights_for_shares(Site& site, DType dtype) {
  AxisOrder order = channels_last(static_cast<int>(site.input_shape(1).size()));
  std::ranges::rotate(order, order.begin() + 1);
  return site.input(1, order, dtype);
}

Kernel sum_of_shares_kernel(const Convolution& convolution, const View& shares) {
  const auto& [x, weights, result, window, groups, transposed] = convolution;
  Kernel kernel;
  const Index index = kernel.parallel_axes(result.view.shape, channels_last(x.rank()));
  const Taps taps = collect(kernel, window, index, x.shape);
  const Index channel = groups == 1 ? Index{kernel.literal(0), index[1]}
                                    : kernel.unflatten(index[1], {groups, weights.shape[1]});
  const Index place = joined(joined({index[0]}, taps.position), {channel[0]});
  const Scalar share =
      kernel.load(shares, joined(joined(place, taps.tap), {channel[1]}), taps.inside);
  result.write(kernel, index, kernel.reduce(ReduceKind::Sum, share, taps.axes));
  return kernel;
}

Kernel unfold_columns_kernel(const View& x, const Window& window, const View& to) {
  Kernel kernel;
  const Index index = kernel.parallel_axes(to.shape, channels_last(to.rank()));
  const Index tap = kernel.unflatten(index[1], {window.kernel.back(), x.shape[1]});
  Index source = index;
  source[1] = tap[1];
  source.back() = (index.back() * kernel.literal(window.strides.back())) +
                  (tap[0] * kernel.literal(window.dilations.back())) -
                  kernel.size(window.pads_before.back());
  const Scalar inside = kernel.within(source.back(), x.shape.back()) &
                        (tap[0] < kernel.literal(window.kernel.back()));
  kernel.store(to, index, kernel.load(x, source, inside));
  return kernel;
}

void lower_conv(Site& site) {
  View x = site.input(0);
  // A depthwise kernel reads the weights of neighbouring output channels together.
  AxisOrder order = channels_last(x.rank());
  if (is_depthwise(site)) {
    std::swap(order.front(), order.back());
  }
  View weights = site.is_constant(1) ? site.input(1, order, x.dtype) : site.input(1);
  const Convolution convolution = Convolution::of(site, std::move(x), std::move(weights));
  site.target().launch(convolution.name(convolution.window.kernel), direct_kernel(convolution));
}

void lower_pool(Site& site) {
  const auto& op = site.op<ir::Pool>();
  const Window window = Window::of(op.window, site.bindings());
  const View x = site.input(0);
  const Result result = site.result(x.order());
  Kernel kernel;
  const Index index = kernel.parallel_axes(result.view.shape, x.order());
  const Taps taps = slide(kernel, window, most_unrolled_taps, index, x.shape, result.view.shape);
  const Scalar sample =
      kernel.load(x, with_leading(index[0], index[1], taps.position), taps.inside);
  Scalar value;
  if (op.kind == ir::PoolKind::Max) {
    const Scalar lowest = kernel.constant(identity_of(ReduceKind::Max), x.dtype);
    value = kernel.reduce(ReduceKind::Max, kernel.select(taps.inside, sample, lowest), taps.axes);
  } else {
    value = kernel.reduce(ReduceKind::Sum, sample, taps.axes);
  }
  if (op.kind == ir::PoolKind::Average) {
    value = value / count_taps(kernel, op, window, taps, x);
  }
  result.write(kernel, index, value);
  site.target().launch(fmt::format("pool {}", join(window.kernel, "x")), std::move(kernel));
}

}  // namespace offramp::gpu
