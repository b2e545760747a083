#include "formats/onnx/ops/quantization.hpp"

#include "formats/onnx/file/six_bits.hpp"
#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/ops/window.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/bit_cast.hpp"
#include "ir/ops/integer_product.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/softmax.hpp"
#include "tensor/dtype.hpp"

namespace offramp::onnx {
namespace {

/// A scale and an optional zero point, shaped as the core ops want them.
struct Parameters {
  Wire scale;
  Wire zero;
  int axis = 0;
  std::int64_t block_size = 0;
};

Parameters parameters_for(Wire x, Wire scale, Wire zero, std::int64_t axis,
                          std::int64_t block_size = 0) {
  if (product(scale.shape()) == 1) {
    return {scale.item(), zero ? zero.item() : zero};
  }
  const bool shared_zero = zero && product(zero.shape()) == 1;
  return {scale, shared_zero ? zero.item().broadcast(scale.shape()) : zero, x.axis(axis),
          block_size};
}

Parameters stated_parameters(Node& node) {
  return parameters_for(node.input(0), node.input(1), node.optional_input(2),
                        node.integer("axis", 1), node.integer("block_size", 0));
}

Wire quantize(Wire x, const Parameters& p, DType to, bool saturate = true) {
  return x.apply(ir::Quantize{to, p.axis, p.block_size, saturate}, {p.scale, p.zero});
}

Wire dequantize(Wire x, const Parameters& p, DType to = DType::Float32) {
  return x.apply(ir::Dequantize{to, p.axis, p.block_size}, {p.scale, p.zero});
}

Outputs quantize_linear(Node& node) {
  Parameters parameters = stated_parameters(node);
  const DType to =
      node.element_type("output_dtype", parameters.zero ? parameters.zero.dtype() : DType::UInt8);
  parameters.scale =
      parameters.scale.cast(node.element_type("precision", parameters.scale.dtype()));
  return quantize(node.input(0), parameters, to, node.flag("saturate", true));
}

Outputs dequantize_linear(Node& node) {
  const DType scale = node.input(1).dtype();
  const DType to =
      node.element_type("output_dtype", scale == DType::Float8E8M0 ? DType::Float32 : scale);
  return dequantize(node.input(0), stated_parameters(node), to);
}

Wires quantize_dynamically(Wire x) {
  const auto extreme = [&](ir::ReduceKind kind, BinaryKind towards_zero) {
    return x.flatten().apply(ir::Reduce{kind, {0}}).item().apply(towards_zero, 0.0);
  };
  const Wire low = extreme(ir::ReduceKind::Min, BinaryKind::Min);
  const Wire range = extreme(ir::ReduceKind::Max, BinaryKind::Max) - low;
  const Wire scale = where(equal(range, x.scalar(0)), x.scalar(1), range / x.scalar(255));
  const Wire zero = quantize(low.apply(UnaryKind::Neg), {scale, {}}, DType::UInt8);
  return {quantize(x, {scale, zero}, DType::UInt8), scale, zero};
}

Outputs dynamic_quantize_linear(Node& node) {
  return quantize_dynamically(node.input(0));
}

/// A parameter that has one value, or one along `axis`, or already broadcasts against `x`.
Wire aligned(Wire parameter, Wire x, std::int64_t axis) {
  if (product(parameter.shape()) == 1) {
    return parameter.item();
  }
  return parameter.rank() == 1 ? parameter.along(x.axis(axis), x.rank()) : parameter;
}

Wire centered(Wire x, Wire zero, std::int64_t axis) {
  const Wire wide = x.cast(DType::Int32);
  return zero ? wide - aligned(zero, x, axis).cast(DType::Int32) : wide;
}

/// Absent unless the operands are bytes and the zero points have the shapes that the op takes.
Wire try_integer_product(const ir::IntegerProduct& op, Wire x, Wire x_zero, Wire weights,
                         Wire weight_zero) {
  const auto is_single = [](Wire zero) { return !zero || product(zero.shape()) == 1; };
  if (!is_byte(x.dtype()) || !is_byte(weights.dtype()) || !is_single(x_zero) ||
      (!is_single(weight_zero) && weight_zero.rank() != 1)) {
    return {};
  }
  const auto shaped = [&](Wire zero) { return zero && is_single(zero) ? zero.item() : zero; };
  return x.apply(op, {weights, shaped(x_zero), shaped(weight_zero)});
}

Outputs mat_mul_integer(Node& node) {
  return integer_product(node.input(0), node.optional_input(2), node.input(1),
                         node.optional_input(3));
}

Outputs conv_integer(Node& node) {
  const Wire x = node.input(0);
  const Wire weights = node.input(1);
  const ir::Conv conv{window_over(node, x, kernel_of(node, weights)), node.integer("group", 1)};
  if (const Wire sums =
          try_integer_product({conv}, x, node.optional_input(2), weights, node.optional_input(3))) {
    return sums;
  }
  return centered(x, node.optional_input(2), 1)
      .apply(conv, {centered(weights, node.optional_input(3), 0)});
}

/// Input `i`, with its scale and zero point in the next two, as float32.
Wire real_input(Node& node, int i, std::int64_t axis) {
  const Wire x = node.input(i);
  const Wire scale = node.input(i + 1).widened();
  const Wire zero = node.optional_input(i + 2);
  if (scale.rank() <= 1) {
    return dequantize(x, parameters_for(x, scale, zero, axis));
  }
  return centered(x, zero, axis).cast(DType::Float32) * scale;
}

/// Quantises by the scale in input `i` and the zero point after it.
Wire quantized_result(Node& node, Wire y, int i) {
  const Wire zero = node.optional_input(i + 1);
  return quantize(y, parameters_for(y, node.input(i).widened(), zero, -2),
                  zero ? zero.dtype() : node.input(0).dtype());
}

Outputs qlinear_mat_mul(Node& node) {
  return quantized_result(node, matmul(real_input(node, 0, -2), real_input(node, 3, -1)), 6);
}

/// Requantises `function` of input 0, which it sees with the channels second.
template <class Function>
Wire over_image(Node& node, int result_scale, const Function& function) {
  const bool is_last = node.flag("channels_last");
  const Wire x = is_last ? node.input(0).move_axis(-1, 1) : node.input(0);
  const Parameters p = parameters_for(x, node.input(1).widened(), node.optional_input(2), 1);
  const Wire y = quantized_result(node, function(dequantize(x, p)), result_scale);
  return is_last ? y.move_axis(1, -1) : y;
}

Outputs qlinear_conv(Node& node) {
  Wire bias = node.optional_input(8);
  if (bias) {
    bias = dequantize(bias, parameters_for(bias, node.input(1) * node.input(4), {}, 0));
  }
  return over_image(node, 6,
                    [&](Wire x) { return convolve(node, x, real_input(node, 3, 0), bias); });
}

Outputs qlinear_average_pool(Node& node) {
  return over_image(node, 3, [&](Wire x) {
    const bool ceil_mode = node.flag("ceil_mode") && auto_pad_of(node) == AutoPad::Explicit;
    return x.apply(ir::Pool{ir::PoolKind::Average,
                            window_over(node, x, node.integers("kernel_shape")), ceil_mode,
                            node.flag("count_include_pad")});
  });
}

Outputs qlinear_global_average_pool(Node& node) {
  return over_image(node, 3, [](Wire x) {
    x.builder().require_at_least(x.rank(), 3, "the rank of the input");
    const AxisOrder axes = row_major(x.rank());
    return x.apply(ir::Reduce{ir::ReduceKind::Mean, {axes.begin() + 2, axes.end()}});
  });
}

Outputs qlinear_sigmoid(Node& node) {
  return quantized_result(node, real_input(node, 0, 0).apply(UnaryKind::Sigmoid), 3);
}

Outputs qlinear_leaky_relu(Node& node) {
  const ir::Activation leaky{ir::ActivationKind::LeakyRelu, node.real("alpha", 0.01)};
  return quantized_result(node, real_input(node, 0, 0).apply(leaky), 3);
}

Outputs qlinear_softmax(Node& node) {
  const Wire x = real_input(node, 0, 0);
  const int axis = x.axis(node.integer("axis", -1));
  const Wire rows = node.integer("opset") >= 13
                        ? x
                        : x.reshape(joined(x.sizes(0, axis), {product(x.sizes_from(axis))}));
  return quantized_result(node, rows.apply(ir::Softmax{axis}).reshape(x.shape()), 3);
}

Outputs qlinear_concat(Node& node) {
  Wires parts;
  for (int i = 2; i < node.input_count(); i += 3) {
    parts.push_back(real_input(node, i, 0));
  }
  node.require_at_least(std::ssize(parts), 1, "the number of tensors");
  return quantized_result(node, concat(parts, node.integer("axis")), 0);
}

Outputs qlinear_where(Node& node) {
  return quantized_result(node,
                          where(node.input(0), real_input(node, 1, 0), real_input(node, 4, 0)), 7);
}

Outputs q_gemm(Node& node) {
  const Wire a = real_input(node, 0, 0).of_rank(2);
  const Wire b = real_input(node, 3, node.flag("transB") ? 0 : 1).of_rank(2);
  Wire y =
      matmul(node.flag("transA") ? a.transposed() : a, node.flag("transB") ? b.transposed() : b);
  if (node.has_input(6)) {
    y = y + node.input(6).cast(DType::Float32) * (node.input(1) * node.input(4));
  }
  y = y * node.real("alpha", 1);
  return node.has_input(7) ? quantized_result(node, y, 7) : y;
}

template <BinaryKind kind>
Outputs qlinear_binary(Node& node) {
  return quantized_result(node, real_input(node, 0, 0).apply(kind, real_input(node, 3, 0)), 6);
}

Outputs mat_mul_integer_to_float(Node& node) {
  const Wire sums =
      integer_product(node.input(0), node.optional_input(4), node.input(1), node.optional_input(5));
  const Wire scale = node.input(2) * node.input(3);
  return plus_optional(sums.cast(scale.dtype()) * scale, node.optional_input(6));
}

Outputs dynamic_quantize_mat_mul(Node& node) {
  const Wires a = quantize_dynamically(node.input(0));
  const Wire sums = integer_product(a[0], a[2], node.input(1), node.optional_input(3));
  return plus_optional(sums.cast(DType::Float32) * (a[1] * node.input(2)), node.optional_input(4));
}

Outputs bit_cast(Node& node) {
  const Wire x = node.input(0);
  const DType to = node.element_type("to");
  const auto bits_of = [](DType dtype) { return has_six_bits(dtype) ? 6 : bit_width(dtype); };
  node.require_equal(bits_of(to), bits_of(x.dtype()), "the bit width of the new type");
  return x.apply(ir::BitCast{to});
}

constexpr OpEntry quantization_table[] = {
    {"BitCast", bit_cast},
    {"ConvInteger", conv_integer},
    {"DequantizeLinear", dequantize_linear},
    {"DynamicQuantizeLinear", dynamic_quantize_linear},
    {"MatMulInteger", mat_mul_integer},
    {"QLinearConv", qlinear_conv},
    {"QLinearMatMul", qlinear_mat_mul},
    {"QuantizeLinear", quantize_linear},
    {"DequantizeLinear", dequantize_linear, microsoft_domain},
    {"DynamicQuantizeMatMul", dynamic_quantize_mat_mul, microsoft_domain},
    {"MatMulIntegerToFloat", in_float32<mat_mul_integer_to_float, 2>, microsoft_domain},
    {"QGemm", q_gemm, microsoft_domain},
    {"QLinearAdd", qlinear_binary<BinaryKind::Add>, microsoft_domain},
    {"QLinearAveragePool", qlinear_average_pool, microsoft_domain},
    {"QLinearConcat", qlinear_concat, microsoft_domain},
    {"QLinearConv", qlinear_conv, microsoft_domain},
    {"QLinearGlobalAveragePool", qlinear_global_average_pool, microsoft_domain},
    {"QLinearLeakyRelu", qlinear_leaky_relu, microsoft_domain},
    {"QLinearMul", qlinear_binary<BinaryKind::Mul>, microsoft_domain},
    {"QLinearSigmoid", qlinear_sigmoid, microsoft_domain},
    {"QLinearSoftmax", qlinear_softmax, microsoft_domain},
    {"QLinearWhere", qlinear_where, microsoft_domain},
    {"QuantizeLinear", quantize_linear, microsoft_domain},
};

}  // namespace

Wire integer_product(Wire a, Wire a_zero, Wire b, Wire b_zero) {
  const bool is_batch = b.rank() > 2 && a.rank() == b.rank() &&
                        a.sizes(0, a.rank() - 2) == b.sizes(0, b.rank() - 2) &&
                        (!b_zero || product(b_zero.shape()) == 1);
  if (is_batch || (a.rank() >= 2 && b.rank() == 2)) {
    if (const Wire sums = try_integer_product({}, a, a_zero, b, b_zero)) {
      return sums;
    }
  }
  return matmul(centered(a, a_zero, -2), centered(b, b_zero, -1));
}

const OpTable quantization_ops = quantization_table;

}  // namespace offramp::onnx
