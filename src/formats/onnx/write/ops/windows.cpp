// Convolutions and pools. ONNX's pads are constants, so others become a Pad of their own.

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "formats/onnx/write/node_writer.hpp"
#include "formats/onnx/write/ops/byte_operands.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/pool.hpp"
#include "support/fail.hpp"
#include "tensor/dtype.hpp"

namespace offramp::onnx {
namespace {

using ir::BinaryKind;
using ir::PoolKind;
using ir::ValueId;
using ir::Window;

Window resolved(const NodeWriter& w, Window window) {
  window.pads_before = w.resolve(window.pads_before);
  window.pads_after = w.resolve(window.pads_after);
  return window;
}

Window unpadded(Window window) {
  window.pads_before.assign(window.rank(), 0);
  window.pads_after = window.pads_before;
  return window;
}

bool is_dilated(const Window& window) {
  return window.dilations != Shape(window.rank(), 1);
}

std::optional<Shape> fixed_pads(const Window& window) {
  Dims pads = window.pads_before;
  pads.insert(pads.end(), window.pads_after.begin(), window.pads_after.end());
  return constants_of(pads);
}

bool is_same_padding(const Window& window, const Dims& shape, bool upper) {
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim& size = shape[axis + 2];
    const std::int64_t stride = window.strides[axis];
    const Dim total = max(((ceil_div(size, stride) - 1) * stride) + window.extent(axis) - size, 0);
    const Dim& smaller = (upper ? window.pads_before : window.pads_after)[axis];
    if (smaller != floor_div(total, 2) ||
        window.pads_before[axis] + window.pads_after[axis] != total) {
      return false;
    }
  }
  return true;
}

/// None if no attribute says the padding. Readers disagree on automatic padding with dilation.
std::optional<Attributes> window_attributes(const Window& window, const Dims& shape) {
  Attributes attributes = {integers_attribute("kernel_shape", window.kernel),
                           integers_attribute("strides", window.strides)};
  if (is_dilated(window)) {
    attributes.push_back(integers_attribute("dilations", window.dilations));
  }
  if (const std::optional<Shape> pads = fixed_pads(window)) {
    attributes.push_back(integers_attribute("pads", *pads));
    return attributes;
  }
  for (const bool upper : {true, false}) {
    if (!is_dilated(window) && is_same_padding(window, shape, upper)) {
      attributes.push_back(text_attribute("auto_pad", upper ? "SAME_UPPER" : "SAME_LOWER"));
      return attributes;
    }
  }
  return std::nullopt;
}

ValueId pad_planes(ir::Builder& b, ValueId x, Dims before, Dims after, double fill) {
  before.insert(before.begin(), 2, 0);
  after.insert(after.begin(), 2, 0);
  return b.add(ir::Pad{ir::PadMode::Constant, before, after}, {x, b.scalar(fill, b.dtype(x))});
}

Results conv(const NodeWriter& w, const ir::Conv& op) {
  const Window window = resolved(w, op.window);
  std::optional<Attributes> attributes = window_attributes(window, w.shape());
  if (!attributes) {
    return w.spell_out([&](ir::Builder& b, ir::ValueIds x) {
      x[0] = pad_planes(b, x[0], window.pads_before, window.pads_after, 0);
      return b.add(ir::Conv{unpadded(window), op.groups}, x);
    });
  }
  attributes->push_back(integer_attribute("group", op.groups));
  if (const std::optional<Names> operands = byte_operands(w)) {
    return w.out.add("ConvInteger", *operands, *attributes);
  }
  return w.apply("Conv", floats, *attributes);
}

/// Computes the whole result, and then crops or extends it.
Name conv_transpose_then_pad(const NodeWriter& w, const Window& window, Attributes attributes) {
  Dims amounts;
  for (const Dims* side : {&window.pads_before, &window.pads_after}) {
    amounts.insert(amounts.end(), 2, 0);
    for (const Dim& pad : *side) {
      amounts.push_back(-pad);
    }
  }
  return w.carried(floats, [&](DType carrier) {
    const Name whole = w.out.add("ConvTranspose", {w.input(0, carrier), w.input(1, carrier)},
                                 std::move(attributes));
    const Name fitted = w.out.add("Pad", {whole, w.out.sizes(amounts)});
    if (!w.has_input(2)) {
      return fitted;
    }
    Dims per_channel(window.rank() + 1, 1);
    per_channel[0] = w.shape(2)[0];
    return w.out.add("Add", {fitted, w.reshape(w.input(2, carrier), w.shape(2), per_channel)});
  });
}

Results conv_transpose(const NodeWriter& w, const ir::ConvTranspose& op) {
  Window window = resolved(w, op.window);
  bool is_plain = fixed_pads(window).has_value();
  Shape extra;
  for (int axis = 0; is_plain && axis < window.rank(); ++axis) {
    extra.push_back(std::max<std::int64_t>(-window.pads_after[axis].value(), 0));
    is_plain = window.pads_before[axis].value() >= 0 && extra.back() < window.strides[axis];
  }
  const Attribute group = integer_attribute("group", op.groups);
  if (!is_plain) {
    Attributes attributes = *window_attributes(unpadded(window), {});
    attributes.push_back(group);
    return conv_transpose_then_pad(w, window, std::move(attributes));
  }
  for (Dim& pad : window.pads_after) {
    pad = max(pad, 0);
  }
  Attributes attributes = *window_attributes(window, {});
  attributes.insert(attributes.end(), {group, integers_attribute("output_padding", extra)});
  return w.apply("ConvTranspose", floats, std::move(attributes));
}

/// The window with enough trailing padding for the last output without `ceil_mode`, on whose edge
/// cases readers and opsets disagree.
Window covering(const NodeWriter& w, Window window) {
  const Dims input = w.shape();
  const Dims output = w.result_shape();
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim reach = ((output[axis + 2] - 1) * window.strides[axis]) + window.extent(axis);
    window.pads_after[axis] = max(reach - input[axis + 2] - window.pads_before[axis], 0);
  }
  return window;
}

bool has_pad_as_wide_as_kernel(const Window& window) {
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (max(window.pads_before[axis], window.pads_after[axis]).constant() >= window.kernel[axis]) {
      return true;
    }
  }
  return false;
}

std::optional<Attributes> pool_attributes(const NodeWriter& w, const ir::Pool& op) {
  Window window = resolved(w, op.window);
  bool ceil_mode = op.ceil_mode;
  if (const Window wider = covering(w, window); ceil_mode && fixed_pads(wider)) {
    for (int axis = 0; op.kind == PoolKind::Average && op.count_padding && axis < window.rank();
         ++axis) {
      if (wider.pads_after[axis].value() > window.pads_after[axis].lower_bound()) {
        return std::nullopt;
      }
    }
    window = wider;
    ceil_mode = false;
  }
  std::optional<Attributes> attributes = window_attributes(window, w.shape());
  if (!attributes || has_pad_as_wide_as_kernel(window) ||
      (ceil_mode && (op.kind == PoolKind::Sum || !fixed_pads(window)))) {
    return std::nullopt;
  }
  if (ceil_mode) {
    attributes->push_back(integer_attribute("ceil_mode", 1));
  }
  return attributes;
}

/// An average is the sum of the data over the sum of a mask of the taps that count.
ValueId pool_after_padding(ir::Builder& b, ValueId x, const ir::Pool& op, const Window& wider) {
  const bool is_max = op.kind == PoolKind::Max;
  const auto pool = [&](ValueId input, const Dims& before, const Dims& after) {
    const double lowest = is_float(b.dtype(x)) ? -std::numeric_limits<double>::infinity()
                          : is_signed_integer(b.dtype(x))
                              ? -std::ldexp(1, bit_width(b.dtype(x)) - 1)
                              : 0;
    return b.add(ir::Pool{is_max ? PoolKind::Max : PoolKind::Sum, unpadded(wider)},
                 {pad_planes(b, input, before, after, is_max ? lowest : 0)});
  };
  const ValueId total = pool(x, wider.pads_before, wider.pads_after);
  if (op.kind != PoolKind::Average) {
    return total;
  }
  Dims mask = b.shape(x);
  mask[0] = mask[1] = 1;
  Dims before = wider.pads_before;
  Dims after = wider.pads_after;
  for (int axis = 0; op.count_padding && axis < wider.rank(); ++axis) {
    const Dim counted = min(op.window.pads_after[axis], after[axis]);
    mask[axis + 2] = mask[axis + 2] + std::exchange(before[axis], 0) + counted;
    after[axis] = after[axis] - counted;
  }
  const ValueId counts = pool(b.broadcast(b.scalar(1, b.dtype(x)), mask), before, after);
  return b.binary(BinaryKind::Div, total, b.binary(BinaryKind::Max, counts, 1.0));
}

Results pool(const NodeWriter& w, const ir::Pool& op) {
  std::optional<Attributes> attributes = pool_attributes(w, op);
  if (!attributes) {
    const Window wider = covering(w, resolved(w, op.window));
    return w.spell_out([&](ir::Builder& b, const ir::ValueIds& x) {
      return pool_after_padding(b, x[0], op, wider);
    });
  }
  if (op.kind == PoolKind::Max) {
    return w.apply("MaxPool", floats | bytes, *attributes);
  }
  if (is_dilated(op.window)) {
    w.require_opset(19);
  }
  const bool is_sum = op.kind == PoolKind::Sum;
  attributes->push_back(integer_attribute("count_include_pad", is_sum || op.count_padding ? 1 : 0));
  return w.carried(floats, [&](DType carrier) {
    const Name mean = w.out.add("AveragePool", {w.input(0, carrier)}, *attributes);
    const auto taps = static_cast<double>(element_count(op.window.kernel));
    return is_sum ? w.out.add("Mul", {mean, w.scalar(taps, carrier)}) : mean;
  });
}

Results arg_pool(const NodeWriter& w, const ir::ArgPool& op) {
  const std::optional<Attributes> attributes =
      pool_attributes(w, {PoolKind::Max, op.window, op.ceil_mode});
  if (!attributes) {
    fail<UnsupportedError>("ONNX cannot give the positions of maxima with this padding");
  }
  const Name x = w.input(0, (floats | bytes).carrier_for(w.dtype()));
  return w.out.add_multi("MaxPool", {x}, *attributes, 2)[1];
}

constexpr OpWriter windows_table[] = {
    writer_for<ir::ArgPool, arg_pool>(),
    writer_for<ir::Conv, conv>(),
    writer_for<ir::ConvTranspose, conv_transpose>(),
    writer_for<ir::Pool, pool>(),
};

}  // namespace

const OpWriters window_writers = windows_table;

}  // namespace offramp::onnx
