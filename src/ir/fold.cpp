#include "ir/fold.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/evaluation.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/sizes.hpp"
#include "ir/symbols.hpp"
#include "offramp/error.hpp"
#include "support/ranges.hpp"
#include "tensor/convert.hpp"
#include "tensor/storage.hpp"

namespace offramp::ir {
namespace {

/// Stops a small file from taking the machine's memory at load.
constexpr std::size_t max_folded_bytes = std::size_t{1} << 31;

std::optional<Shape> symbolic_shape(const Type& type) {
  const bool integral =
      type.dtype == DType::Int64 || type.dtype == DType::Int32 || type.dtype == DType::Bool;
  std::optional<Shape> shape = constants_of(type.shape);
  if (!integral || !type.is_shaped_tensor() || !shape ||
      element_count(*shape) > max_symbolic_elements) {
    return std::nullopt;
  }
  return shape;
}

/// The Int64 tensor `first, first + 1, ...`, which shows where an op moves each element.
Tensor positions(const Shape& shape, std::int64_t first) {
  Tensor tensor(DType::Int64, shape);
  const std::span<std::int64_t> elements = tensor.data<std::int64_t>();
  std::iota(elements.begin(), elements.end(), first);
  return tensor;
}

Dims pick(const Dims& elements, const Tensor& chosen) {
  return transformed<Dims>(to_ints(chosen),
                           [&](const std::int64_t position) { return elements[position]; });
}

std::optional<Dims> fold_movement(const Graph& graph, const Node& node,
                                  const std::vector<Dims>& inputs) {
  Dims pool;
  std::vector<Value> arguments;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (node.op.is<Gather>() && i == 1) {
      const Tensor* indices = graph.constant(node.inputs[i]);
      if (indices == nullptr) {
        return std::nullopt;
      }
      arguments.emplace_back(*indices);
    } else {
      arguments.emplace_back(
          positions(*symbolic_shape(graph.type(node.inputs[i])), std::ssize(pool)));
      pool.insert(pool.end(), inputs[i].begin(), inputs[i].end());
    }
  }
  return pick(pool, evaluate(node.op, std::move(arguments)).front().tensor());
}

Dim fold_unary(UnaryKind kind, const Dim& x, DType dtype) {
  switch (kind) {
    case UnaryKind::Neg: return -x;
    case UnaryKind::Abs: return max(max(x, -x), 0);
    case UnaryKind::Not: return dtype == DType::Bool ? 1 - x : Dim::unknown();
    default: return Dim::unknown();
  }
}

Dim fold_binary(BinaryKind kind, const Dim& a, const Dim& b, DType dtype) {
  using enum BinaryKind;
  const bool logical = dtype == DType::Bool;
  // A symbolic divisor is a size, and exporters divide by those only to split axes again.
  const bool divisible = b.lower_bound() >= 0 && b != 0;
  const Dim negative = kind == Div || kind == Fmod ? is_less(a, 0) : 0;
  const auto truncated = [&] { return select(negative, ceil_div(a, b), floor_div(a, b)); };
  switch (kind) {
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return a * b;
    case Div: return divisible ? truncated() : Dim::unknown();
    case Fmod: return divisible ? a - (truncated() * b) : Dim::unknown();
    case Mod: return divisible ? max(a - (floor_div(a, b) * b), 0) : Dim::unknown();
    case Min: return min(a, b);
    case Max: return max(a, b);
    case And: return logical ? min(a, b) : Dim::unknown();
    case Or: return logical ? max(a, b) : Dim::unknown();
    case Xor: return logical ? 1 - is_equal(a, b) : Dim::unknown();
    case Equal: return is_equal(a, b);
    case Less: return is_less(a, b);
    case LessEqual: return 1 - is_less(b, a);
    default: return Dim::unknown();
  }
}

Dim fold_element(const Op& op, const Dims& x, DType input_dtype) {
  if (const auto* unary = op.as<Unary>()) {
    return fold_unary(unary->kind, x[0], input_dtype);
  }
  if (const auto* binary = op.as<Binary>()) {
    return fold_binary(binary->kind, x[0], x[1], input_dtype);
  }
  if (const auto* cast = op.as<Cast>()) {
    return cast->to == DType::Bool ? 1 - is_equal(x[0], 0) : x[0];
  }
  return select(x[0], x[1], x[2]);
}

Dims fold_elementwise(const Graph& graph, const Node& node, std::vector<Dims> inputs,
                      const Shape& shape) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Tensor own = positions(*symbolic_shape(graph.type(node.inputs[i])), 0);
    inputs[i] = pick(inputs[i], broadcast_view(own, shape));
  }
  Dims result;
  for (std::size_t element = 0; element < inputs.front().size(); ++element) {
    const auto operands =
        transformed<Dims>(inputs, [&](const Dims& input) { return input[element]; });
    result.push_back(fold_element(node.op, operands, graph.type(node.inputs[0]).dtype));
  }
  return result;
}

std::optional<Dims> fold_known_inputs(const Graph& graph, const Node& node,
                                      std::vector<Dims> inputs, const Shape& shape) {
  const Op& op = node.op;
  if (op.is<Unary>() || op.is<Binary>() || op.is<Cast>() || op.is<Select>()) {
    return fold_elementwise(graph, node, std::move(inputs), shape);
  }
  if ((op.traits().is_view || op.is<Concat>() || op.is<Gather>()) && symbols_in(op).empty()) {
    return fold_movement(graph, node, inputs);
  }
  if (const auto* reduce = op.as<Reduce>(); reduce != nullptr && element_count(shape) == 1) {
    if (reduce->kind == ReduceKind::Product) {
      return Dims{product(inputs[0])};
    }
    if (reduce->kind == ReduceKind::Sum) {
      return Dims{std::accumulate(inputs[0].begin(), inputs[0].end(), Dim(0))};
    }
  }
  return std::nullopt;
}

/// Whether arithmetic on finite numbers left the range of float16. It would not in float32, so the
/// node waits until its precision is settled.
bool overflows_half(const Graph& graph, const Node& node, const std::vector<Tensor>& results) {
  const auto is_infinite_half = [](const Tensor& tensor) {
    return tensor.dtype() == DType::Float16 &&
           std::ranges::any_of(to_doubles(tensor), [](double x) { return std::isinf(x); });
  };
  const auto* cast = node.op.as<Cast>();
  return !node.op.traits().is_view && (cast == nullptr || cast->is_implicit) &&
         std::ranges::any_of(results, is_infinite_half) &&
         std::ranges::none_of(node.inputs, [&](ValueId input) {
           return input != ValueId::None && is_infinite_half(*graph.constant(input));
         });
}

}  // namespace

std::optional<std::vector<Tensor>> fold_constants(const Graph& graph, NodeId id,
                                                  std::int64_t max_elements) {
  const Node& node = graph.node(id);
  const auto is_fixed = [&](ValueId input) {
    return input == ValueId::None || graph.constant(input) != nullptr;
  };
  if (!std::ranges::all_of(node.inputs, is_fixed) || !node.op.can_evaluate() ||
      node.op.traits().is_random || !node.defines.empty() || !symbols_in(node.op).empty()) {
    return std::nullopt;
  }
  if (node.op.is<Dequantize>() && graph.type(node.output()).rank() > 1) {
    return std::nullopt;  // Devices want to see the integers of a weight.
  }
  std::vector<const Type*> types;
  for (const ValueId output : node.outputs) {
    const Type& type = graph.type(output);
    const std::optional<Shape> shape = constants_of(type.shape);
    if (!type.is_shaped_tensor() || !shape || element_count(*shape) > max_elements) {
      return std::nullopt;
    }
    types.push_back(&type);
  }
  auto inputs = transformed<std::vector<Value>>(node.inputs, [&](const ValueId input) {
    return input == ValueId::None ? Value() : Value(*graph.constant(input));
  });
  const Bindings no_symbols;
  Evaluation evaluation(std::move(inputs), std::move(types), no_symbols, max_folded_bytes);
  try {
    node.op.evaluate(evaluation);
  } catch (const Error&) {
    return std::nullopt;
  }
  auto results = transformed<std::vector<Tensor>>(
      evaluation.take_outputs(), [&](const Value& output) { return output.tensor(); });
  return overflows_half(graph, node, results) ? std::nullopt : std::optional(std::move(results));
}

std::optional<Dims> symbolic_elements(const Graph& graph, ValueId value) {
  if (value == ValueId::None) {
    return std::nullopt;
  }
  if (const auto* values = graph.produced_by<DimValues>(value)) {
    return values->values;
  }
  const Tensor* constant = graph.constant(value);
  if (constant == nullptr || !symbolic_shape(graph.type(value))) {
    return std::nullopt;
  }
  return to_dims(to_ints(*constant));
}

std::optional<Dims> fold_symbols(const Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  if (node.outputs.size() != 1 || node.inputs.empty()) {
    return std::nullopt;
  }
  const std::optional<Shape> shape = symbolic_shape(graph.type(node.output()));
  if (!shape) {
    return std::nullopt;
  }
  std::vector<Dims> inputs;
  for (const ValueId input : node.inputs) {
    std::optional<Dims> elements = symbolic_elements(graph, input);
    if (!elements) {
      return std::nullopt;
    }
    inputs.push_back(std::move(*elements));
  }
  try {
    std::optional<Dims> result = fold_known_inputs(graph, node, std::move(inputs), *shape);
    const auto is_unknown = [](const Dim& element) { return element.is_unknown(); };
    return result && std::none_of(result->begin(), result->end(), is_unknown) ? result
                                                                              : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // An overflow or a bad index: the evaluator decides at run time.
  }
}

}  // namespace offramp::ir
