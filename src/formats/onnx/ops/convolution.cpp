// Convolutions and pools.

#include "formats/onnx/ops/activation.hpp"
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
    {"Col2Im", in_float32<col2im>},
    {"Conv", conv},
    {"ConvTranspose", conv_transpose},
    {"LpPool", lp_pool},
    {"MaxPool", max_pool},
    {"MaxUnpool", max_unpool},
    {"FusedConv", in_float32<fused_conv>, microsoft_domain},
    {"NhwcConv", nhwc_conv, microsoft_domain},
    {"NhwcMaxPool", nhwc_max_pool, microsoft_domain},
};

}  // namespace

const OpTable convolution_ops = convolution_table;

}  // namespace offramp::onnx
