#include "formats/tflite/node.hpp"

#include <algorithm>
#include <cmath>

#include "formats/tflite/scope.hpp"
#include "ir/ops/activation.hpp"
#include "ir/ops/bit_cast.hpp"
#include "ir/ops/quantize.hpp"

namespace offramp::tflite {
namespace {

/// The zero points in the type of the integers that they are for.
Wire zero_points(ir::Builder& builder, const TensorDef& tensor, DType dtype) {
  const Tensor& given = tensor.quantization->zero_point;
  Tensor narrow = cast(given, dtype);
  if (to_ints(narrow) != to_ints(given)) {
    fail<ModelError>("a zero point of '{}' is out of range for {}", tensor.name, dtype);
  }
  return {builder, builder.constant(std::move(narrow))};
}

Wire dequantize_as(const TensorDef& tensor, Wire x, const AxisOrder& order) {
  const Quantization& parameters = *tensor.quantization;
  ir::Builder& builder = x.builder();
  // The integer kernels take bytes. Only those for blocks take anything narrower.
  if (bit_width(x.dtype()) < 8 && parameters.block_size == 0) {
    x = x.cast(is_signed_integer(x.dtype()) ? DType::Int8 : DType::UInt8);
  }
  Wires operands = {{builder, builder.constant(parameters.scale)},
                    zero_points(builder, tensor, x.dtype())};
  const bool has_moved = !order.empty() && parameters.scale.rank() > 0;
  for (Wire& operand : operands) {
    operand = has_moved && parameters.block_size > 0 ? operand.transpose(order) : operand;
  }
  const int axis = has_moved ? inverse(order)[parameters.axis] : parameters.axis;
  return x.apply(ir::Dequantize{DType::Float32, axis, parameters.block_size}, operands);
}

DType real_type_of(DType complex) {
  return complex == DType::Complex64 ? DType::Float32 : DType::Float64;
}

}  // namespace

Outputs Outputs::image(Wire channels_first) {
  Outputs outputs(channels_first);
  outputs.is_channels_first = true;
  return outputs;
}

bool is_complex(DType dtype) {
  return dtype == DType::Complex64 || dtype == DType::Complex128;
}

ir::Source source_of(const Operator& op) {
  return {op.name, op.type};
}

Wire reordered(Wire x, const AxisOrder& order) {
  const ir::Graph& graph = x.builder().graph();
  x.of_rank(static_cast<int>(order.size()));
  if (const auto* before = graph.produced_by<ir::Transpose>(x.id())) {
    return Wire(x.builder(), graph.producing_node(x.id()).input(0))
        .transpose(permuted(before->order, order));
  }
  return x.transpose(order);
}

Wire quantized_as(const TensorDef& tensor, Wire x, int axis) {
  ir::Builder& builder = x.builder();
  const Quantization& parameters = *tensor.quantization;
  return x.cast(DType::Float32)
      .apply(ir::Quantize{tensor.dtype, parameters.scale.rank() == 0 ? 0 : axis,
                          parameters.block_size},
             {{builder, builder.constant(parameters.scale)},
              zero_points(builder, tensor, tensor.dtype)});
}

bool may_be_negative(const Dim& entry) {
  Dims symbols;
  entry.collect_symbols(symbols);
  return entry.lower_bound() < 0 &&
         (symbols.empty() ||
          std::ranges::any_of(symbols, [](const Dim& symbol) { return symbol.lower_bound() < 0; }));
}

Node::Node(Scope& scope, const Operator& definition)
    : Builder(scope.graph(), ir::Sources{source_of(definition)}),
      scope_(&scope),
      definition_(&definition) {}

const TensorDef& Node::input_tensor(int i) const {
  if (!has_input(i)) {
    fail<ModelError>("input {} is missing", i);
  }
  return scope_->tensor(definition_->inputs[i]);
}

const TensorDef& Node::output_tensor(int i) const {
  if (i >= output_count()) {
    fail<ModelError>("output {} is missing", i);
  }
  return scope_->tensor(definition_->outputs[i]);
}

Wire Node::complex_part(int i) {
  if (part_ == ComplexPart::None) {
    fail<UnsupportedError>("complex numbers are not supported here");
  }
  const int tensor = definition_->inputs[i];
  const Wire whole = wire(scope_->find(tensor));
  if (!is_complex(whole.dtype())) {
    return part_ == ComplexPart::Real ? whole : wire(scope_->imaginary_part(tensor));
  }
  return whole.unsqueeze(-1)
      .apply(ir::BitCast{real_type_of(whole.dtype())})
      .at(-1, part_ == ComplexPart::Real ? 0 : 1);
}

Wire Node::stored(int i) {
  return is_complex(input_tensor(i).dtype) ? complex_part(i)
                                           : wire(scope_->find(definition_->inputs[i]));
}

Wires Node::all_stored(int first) {
  Wires all;
  for (int i = first; i < input_count(); ++i) {
    all.push_back(stored(i));
  }
  return all;
}

Wire Node::dequantized(int i, Wire elements, const AxisOrder& order) {
  const TensorDef& tensor = input_tensor(i);
  // Wider integers have a scale only as a bias.
  return tensor.quantization && bit_width(tensor.dtype) <= 16
             ? dequantize_as(tensor, elements, order)
             : elements;
}

Wire Node::input(int i, const AxisOrder& order) {
  const Wire elements = stored(i);
  if (input_tensor(i).quantization) {
    elements.of_rank(static_cast<int>(input_tensor(i).quantization->scale.rank() > 0
                                          ? input_tensor(i).shape.size()
                                          : order.size()));
  }
  return dequantized(i, reordered(elements, order), order);
}

Wire Node::weights(int i, Wire data, const AxisOrder& order) {
  const TensorDef& tensor = input_tensor(i);
  Wire elements = stored(i);
  // The first converters marked the signed weights of float layers as unsigned.
  if (tensor.dtype == DType::UInt8 && tensor.quantization && is_float(input_tensor(0).dtype) &&
      to_ints(tensor.quantization->zero_point) == Ints{0}) {
    elements = elements.apply(ir::BitCast{DType::Int8});
  }
  if (!order.empty()) {
    elements = reordered(elements.of_rank(static_cast<int>(tensor.shape.size())), order);
  }
  return (tensor.quantization ? dequantize_as(tensor, elements, order) : elements)
      .cast(data.dtype());
}

Wire Node::bias(int i, int data, int weights, Wire like) {
  if (!has_input(i) || product(stored(i).shape()) == 0) {
    return {};
  }
  const Wire elements = stored(i).flatten();
  const std::optional<Quantization>& first = input_tensor(data).quantization;
  const std::optional<Quantization>& second = input_tensor(weights).quantization;
  if (!is_integer(elements.dtype()) || !first || !second) {
    return this->weights(i, like).flatten();
  }
  const Wire scale = wire(first->scale).item() * wire(second->scale);
  return elements.apply(ir::Dequantize{DType::Float32}, {scale});
}

Ints Node::constant_ints(int i) {
  const Wire value = stored(i);
  if (product(value.shape()) == 0) {
    return {};
  }
  if (value.constant() == nullptr) {
    fail<UnsupportedError>("input {} ('{}') must be a constant", i, input_tensor(i).name);
  }
  ir::require_indices(value.type(), fmt::format("input {}", i));
  return to_ints(*value.constant());
}

std::int64_t Node::constant_int(int i) {
  const Ints values = constant_ints(i);
  require_count(values.size(), 1, fmt::format("element in input {}", i));
  return values.front();
}

std::int64_t Node::fixed(const Dim& size) {
  if (!size.is_constant()) {
    throw ir::NotYetKnown{ir::Detail::Sizes};
  }
  return size.value();
}

Wire Node::activated(Wire x) const {
  using enum ir::ActivationKind;
  switch (const std::int64_t kind = integer("fused_activation_function")) {
    case 0: return x;
    case 1: return x.apply(ir::Activation{Relu});
    case 2: return x.apply(ir::Activation{Clip, -1, 1});
    case 3: return x.apply(ir::Activation{Clip, 0, 6});
    case 4: return x.apply(UnaryKind::Tanh);
    default: fail<UnsupportedError>("fused activation {} of the schema is not supported", kind);
  }
}

ir::ValueId Node::as_output(int i, Wire result, bool is_channels_first) {
  const TensorDef* declared = &output_tensor(i);
  if (!declared->refusal.empty()) {
    fail<UnsupportedError>("tensor '{}': {}", declared->name, declared->refusal);
  }
  // Kernels that do not rescale ask for no scale of their result.
  if (!declared->quantization && is_integer(declared->dtype) && has_input(0) &&
      input_tensor(0).dtype == declared->dtype) {
    declared = &input_tensor(0);
  }
  const AxisOrder order = is_channels_first ? channels_last(result.rank()) : AxisOrder();
  if (declared->quantization && is_float(result.type().dtype)) {
    const int axis = declared->quantization->axis;
    result = quantized_as(*declared, result, axis < std::ssize(order) ? order[axis] : axis);
  } else {
    result =
        result.cast(is_complex(declared->dtype) ? real_type_of(declared->dtype) : declared->dtype);
  }
  return (is_channels_first ? result.transpose(order) : result).id();
}

}  // namespace offramp::tflite
