// Ops that make a tensor from attributes and sizes.

#include <cmath>

#include "formats/onnx/ops/table.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/rewrite.hpp"
#include "tensor/dtype.hpp"

namespace offramp::onnx {
namespace {

Tensor constant_value(const Node& node) {
  if (node.has("value_int")) {
    return Tensor::of({}, Ints{node.integer("value_int")});
  }
  if (node.has("value_float")) {
    return from_doubles(DType::Float32, {}, Reals{node.real("value_float")});
  }
  if (node.has("value_string")) {
    return Tensor::of({}, std::vector{std::string(node.text("value_string"))});
  }
  for (const auto& [name, dtype] : {std::pair("value_ints", DType::Int64),
                                    {"value_floats", DType::Float32},
                                    {"value_strings", DType::String}}) {
    if (node.has(name)) {
      return cast(node.list(name), dtype);
    }
  }
  return node.tensor(node.has("sparse_value") ? "sparse_value" : "value");
}

Outputs constant(Node& node) {
  return node.wire(constant_value(node));
}

Outputs constant_of_shape(Node& node) {
  const Tensor fill = node.has("value") ? node.tensor("value") : Tensor(DType::Float32, {});
  return node.wire(fill).item().broadcast(node.dims(node.input(0)));
}

/// A float that is known to be a whole number, as a size. Exporters cast sizes to float for Range.
std::optional<Dim> as_size(Node& node, Wire value) {
  if (!is_float(value.dtype())) {
    return node.dim(value);
  }
  if (const std::optional<double> known = ir::scalar_constant(node.graph(), value.id())) {
    const bool whole = *known == std::floor(*known) && std::abs(*known) < 0x1p53;
    return whole ? std::optional<Dim>(static_cast<std::int64_t>(*known)) : std::nullopt;
  }
  if (node.graph().produced_by<ir::Cast>(value.id()) != nullptr && bit_width(value.dtype()) >= 32) {
    const auto source =
        node.known_dims(node.graph().node(node.graph().producer(value.id())).input(0));
    if (source && source->size() == 1) {
      return source->front();
    }
  }
  return std::nullopt;
}

Dim range_length(Node& node, Wire start, Wire limit, Wire delta) {
  const std::optional<Dim> first = as_size(node, start);
  const std::optional<Dim> end = as_size(node, limit);
  const std::optional<Dim> step = as_size(node, delta);
  if (first && end && step) {
    node.require_at_least(max(*step, -*step), 1, "the magnitude of the step");
    return max(ceil_div(*end - *first, *step), 0);
  }
  const auto exact = [](Wire value) { return value.item().cast(DType::Float64); };
  const Wire span = exact(limit) - exact(start);
  return max(node.dim((span / exact(delta)).apply(UnaryKind::Ceil)), 0);
}

Outputs range(Node& node) {
  const Wire start = node.input(0);
  const Wire delta = node.input(2);
  node.ignore({"stash_type"});  // Each element is computed by itself, in float32 or better.
  const DType dtype = is_float(start.dtype()) ? start.widened().dtype() : start.dtype();
  Wire values = start.iota(range_length(node, start, node.input(1), delta)).cast(dtype);
  if (ir::scalar_constant(node.graph(), delta.id()) != 1) {
    values = values * delta.item().cast(dtype);
  }
  if (ir::scalar_constant(node.graph(), start.id()) != 0) {
    values = values + start.item().cast(dtype);
  }
  return values.cast(start.dtype());
}

Outputs eye_like(Node& node) {
  const Wire x = node.input(0).of_rank(2);
  const Wire rows = x.iota(x.size(0)).unsqueeze(1);
  const Wire ones = equal(x.iota(x.size(1)) - rows, rows.scalar_of(node.integer("k", 0)));
  return ones.cast(node.element_type("dtype", x.dtype()));
}

Outputs one_hot(Node& node) {
  const Wire indices = node.input(0).cast(DType::Int64).unsqueeze(node.integer("axis", -1));
  const Dim depth = node.dim(node.input(1));
  const Wire values = node.input(2).reshape({2});
  const Wire wrapped =
      where(indices < indices.scalar(0), indices + indices.scalar_of(depth), indices);
  const Wire classes =
      indices.iota(depth).along(indices.axis(node.integer("axis", -1)), indices.rank());
  return where(equal(wrapped, classes), values.at(0, 1), values.at(0, 0));
}

constexpr OpEntry generator_table[] = {
    {"Constant", constant}, {"ConstantOfShape", constant_of_shape},
    {"EyeLike", eye_like},  {"OneHot", one_hot},
    {"Range", range},
};

}  // namespace

OpTable generator_ops() {
  return generator_table;
}

}  // namespace offramp::onnx
