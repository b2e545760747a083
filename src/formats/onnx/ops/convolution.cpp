// Convolutions and pools.

#include "formats/onnx/ops/activation.hpp"
#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/ops/window.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/scatter.hpp"
#include "support/checked.hpp"

namespace offramp::onnx {
namespace {

Outputs conv(Node& node) {
  return convolve(node, node.input(0), node.input(1), node.optional_input(2));
}

Outputs fused_conv(Node& node) {
  const Wire result = plus_optional(conv(node).wires.front(), node.optional_input(3));
  Reals parameters = node.reals("activation_params");
  if (!node.has("activation")) {
    return result;
  }
  return NamedActivation(node.text("activation"), parameters, parameters)(result);
}

Outputs conv_transpose(Node& node) {
  const Wire x = node.input(0);
  const Wire weights = node.input(1);
  ir::Window window = stated_window(node, kernel_of(node, weights), x.rank() - 2);
  const AutoPad mode = auto_pad_of(node);
  const Ints extra = node.integers("output_padding", Ints(window.rank(), 0));
  require_length(extra.size(), window.rank(), "output pads");
  Ints wanted = node.integers("output_shape");
  if (std::ssize(wanted) == x.rank()) {
    wanted.erase(wanted.begin(), wanted.begin() + 2);
  }
  require_length(wanted.size(), wanted.empty() ? 0 : window.rank(), "output sizes");
  for (int axis = 0; axis < window.rank(); ++axis) {
    Dim& before = window.pads_before[axis];
    Dim& after = window.pads_after[axis];
    if (!wanted.empty() || mode == AutoPad::SameUpper || mode == AutoPad::SameLower) {
      const Dim stretched = x.size(axis + 2) * window.strides[axis];
      const Dim full = stretched - window.strides[axis] + window.extent(axis) + extra[axis];
      const Dim total = full - (wanted.empty() ? stretched : wanted[axis]);
      before = max(mode == AutoPad::SameUpper ? floor_div(total, 2) : ceil_div(total, 2), 0);
      after = total - before;
    }
    after = after - extra[axis];
  }
  return x.apply(ir::ConvTranspose{window, node.integer("group", 1)},
                 {weights, node.optional_input(2)});
}

/// The weights, too, have their channels last.
Outputs nhwc_conv(Node& node) {
  return convolve(node, node.input(0).move_axis(-1, 1), node.input(1).move_axis(-1, 1),
                  node.optional_input(2))
      .move_axis(1, -1);
}

Outputs causal_conv_with_state(Node& node) {
  if (node.integer("ndim", 1) != 1 || node.integer("state_window", 0) != 0) {
    fail<UnsupportedError>("only one axis and one state are supported");
  }
  const bool is_last = node.flag("channels_last");
  const Wire input = node.input(0);
  const auto channels_second = [&](Wire x) {
    return is_last ? x.reshape({x.size(0), x.size(1), product(x.sizes_from(2))}).transposed()
                   : x.of_rank(3);
  };
  const auto as_given = [&](Wire x) {
    return is_last ? x.transposed().reshape(joined({x.size(0), x.size(2)}, input.sizes_from(2)))
                   : x;
  };
  const Wire x = channels_second(input);
  const Wire weights = node.input(1).of_rank(3);
  const ir::Window window{
      {Node::fixed(weights.size(2))}, {1}, {node.integer("dilation", 1)}, {0}, {0}};
  window.check(1);
  const Dim kept = window.extent(0) - 1;
  const Wire past = node.has_input(3) ? channels_second(node.input(3))
                                      : x.scalar(0).broadcast({x.size(0), x.size(1), kept});
  const Wire all = concat({past, x}, 2);
  // With no new positions the window would not fit, so one is made up and dropped again.
  ir::Conv conv{window, Node::fixed(weights.size(0))};
  conv.window.pads_after = {x.size(2) == 0 ? 1 : 0};
  const Wire y = all.apply(conv, {weights, node.optional_input(2)}).narrow(2, 0, x.size(2));
  const bool gated =
      node.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}});
  return {as_given(gated ? y * y.apply(UnaryKind::Sigmoid) : y),
          as_given(all.narrow(2, x.size(2), kept))};
}

ir::Pool pool_over(const Node& node, Wire x, ir::PoolKind kind) {
  // Automatic padding fixes the output size by itself.
  const bool ceil_mode = node.flag("ceil_mode") && auto_pad_of(node) == AutoPad::Explicit;
  return {kind, window_over(node, x, node.integers("kernel_shape")), ceil_mode,
          node.flag("count_include_pad")};
}

/// Renumbers positions in `x` so that its spatial axes count in column-major order.
Wire column_major(Wire positions, Wire x) {
  AxisOrder order = {0, 1};
  for (int axis = x.rank() - 1; axis >= 2; --axis) {
    order.push_back(axis);
  }
  const Wire numbers = x.iota(product(x.shape())).reshape(permuted(x.shape(), order));
  return numbers.transpose(order).flatten().gather(0, positions);
}

Outputs max_pool(Node& node) {
  const Wire x = node.input(0);
  const ir::Pool pool = pool_over(node, x, ir::PoolKind::Max);
  const bool is_column_major = node.flag("storage_order");
  if (!node.has_output(1)) {
    return x.apply(pool);
  }
  const Wire positions = x.apply(ir::ArgPool{pool.window, pool.ceil_mode});
  return {x.apply(pool), is_column_major ? column_major(positions, x) : positions};
}

Outputs average_pool(Node& node) {
  const Wire x = node.input(0);
  return x.apply(pool_over(node, x, ir::PoolKind::Average));
}

Outputs lp_pool(Node& node) {
  const Wire x = node.input(0);
  const double p = node.real("p", 2);
  const Wire powers = x.widened().apply(UnaryKind::Abs).apply(BinaryKind::Pow, p);
  const Wire sums = powers.apply(pool_over(node, x, ir::PoolKind::Sum));
  return sums.apply(BinaryKind::Pow, 1 / p).cast(x.dtype());
}

Outputs max_unpool(Node& node) {
  const Wire x = node.input(0);
  const ir::Window window = stated_window(node, node.integers("kernel_shape"), x.rank() - 2);
  Dims shape = x.sizes(0, 2);
  for (int axis = 0; axis < window.rank(); ++axis) {
    shape.push_back(((x.size(axis + 2) - 1) * window.strides[axis]) + window.kernel[axis] -
                    window.pads_before[axis] - window.pads_after[axis]);
  }
  shape = node.has_input(2) ? node.dims(node.input(2)) : shape;
  const Wire zeros = x.scalar(0).broadcast({product(shape)});
  return zeros.apply(ir::ScatterElements{0}, {node.input(1).flatten(), x.flatten()}).reshape(shape);
}

/// Overlap-add along one axis, from [A, taps, B, blocks, C] to [A * B, length, C]. The result
/// starts at the padding, and reaches at least to its end. It multiplies nothing, so NaN does not
/// spread.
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
    ir::Pad pad{ir::PadMode::Constant, Dims(3, 0), Dims(3, 0)};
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

Outputs col2im(Node& node) {
  Wire x = node.input(0).of_rank(3);
  const Shape block = node.constant_ints(2);
  const Dims image = node.dims(node.input(1));
  const ir::Window window = stated_window(node, block, static_cast<int>(image.size()));
  const Dims leading = {x.size(0), floor_div(x.size(1), product(to_dims(block)))};
  // Each axis in turn goes from its taps and blocks to its place in the image.
  Dims taps = to_dims(block);
  Dims sizes;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim room =
        image[axis] + window.pads_before[axis] + window.pads_after[axis] - window.extent(axis);
    sizes.push_back(floor_div(room, window.strides[axis]) + 1);
  }
  for (int axis = 0; axis < window.rank(); ++axis) {
    taps[axis] = 1;
    const Dim before = product(taps) * product(Dims(sizes.begin(), sizes.begin() + axis));
    const Dim after = product(Dims(sizes.begin() + axis + 1, sizes.end()));
    x = add_overlaps(x.reshape({product(leading), block[axis], before, sizes[axis], after}),
                     block[axis], window.strides[axis], window.dilations[axis])
            .narrow(1, window.pads_before[axis], image[axis]);
    sizes[axis] = image[axis];
  }
  return x.reshape(joined(leading, image));
}

Outputs nhwc_max_pool(Node& node) {
  const Wire x = node.input(0).move_axis(-1, 1);
  return x.apply(pool_over(node, x, ir::PoolKind::Max)).move_axis(1, -1);
}

constexpr OpEntry convolution_table[] = {
    {"AveragePool", average_pool},
    {"CausalConvWithState", in_float32<causal_conv_with_state>},
    {"Col2Im", in_float32<col2im>},
    {"Conv", conv},
    {"ConvTranspose", conv_transpose},
    {"LpPool", lp_pool},
    {"MaxPool", max_pool},
    {"MaxUnpool", max_unpool},
    {"CausalConvWithState", in_float32<causal_conv_with_state>, microsoft_domain},
    {"FusedConv", in_float32<fused_conv>, microsoft_domain},
    {"NhwcConv", nhwc_conv, microsoft_domain},
    {"NhwcMaxPool", nhwc_max_pool, microsoft_domain},
};

}  // namespace

OpTable convolution_ops() {
  return convolution_table;
}

}  // namespace offramp::onnx
