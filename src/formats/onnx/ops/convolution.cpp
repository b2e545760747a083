// Convolutions and pools.

#include "formats/onnx/ops/activation.hpp"
#include "formats/onnx/ops/state_window.hpp"
#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/ops/window.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/overlap_add.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/scatter.hpp"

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
  require_count(extra.size(), window.rank(), "output pads");
  Ints wanted = node.integers("output_shape");
  if (std::ssize(wanted) == x.rank()) {
    wanted.erase(wanted.begin(), wanted.begin() + 2);
  }
  require_count(wanted.size(), wanted.empty() ? 0 : window.rank(), "output sizes");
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
  if (node.integer("ndim", 1) != 1) {
    fail<UnsupportedError>("only one axis is supported");
  }
  const StateWindow states(node);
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
  const Wire past = node.has_input(3) ? channels_second(states.latest(node.input(3)))
                                      : x.scalar(0).broadcast({x.size(0), x.size(1), kept});
  const Wire all = concat({past, x}, 2);
  // With no new positions the window would not fit, so one is made up and dropped again.
  ir::Conv conv{window, Node::fixed(weights.size(0))};
  conv.window.pads_after = {x.size(2) == 0 ? 1 : 0};
  const Wire y = all.apply(conv, {weights, node.optional_input(2)}).narrow(2, 0, x.size(2));
  const bool gated =
      node.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}});
  const auto state_after = [&](const Dim& count) { return as_given(all.narrow(2, count, kept)); };
  Wires present;
  for (std::int64_t back = states.size() - 1; back > 0; --back) {
    const Dim count = max(x.size(2) - back, 0);
    const Wire is_from_this_run = node.wire(node.dim_value(0)) < node.wire(node.dim_value(count));
    present.push_back(where(is_from_this_run, state_after(count), x.scalar(0)).unsqueeze(0));
  }
  const Wire last = state_after(x.size(2));
  return {as_given(gated ? y * y.apply(UnaryKind::Sigmoid) : y),
          states.size() == 0 ? last : concat(joined(present, {last.unsqueeze(0)}), 0)};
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
  shape = node.has_input(2) ? dims_of(node.input(2)) : shape;
  const Wire zeros = x.scalar(0).broadcast({product(shape)});
  return zeros.apply(ir::ScatterElements{0}, {node.input(1).flatten(), x.flatten()}).reshape(shape);
}

Outputs col2im(Node& node) {
  const Dims image = dims_of(node.input(1));
  const ir::Window window =
      stated_window(node, node.constant_ints(2), static_cast<int>(image.size()));
  return node.input(0).apply(ir::OverlapAdd{window, image});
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

const OpTable convolution_ops = convolution_table;

}  // namespace offramp::onnx
