// Ops that make a tensor from attributes and sizes.

#include "formats/formulas.hpp"
#include "formats/onnx/ops/table.hpp"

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
  return node.wire(fill).item().broadcast(dims_of(node.input(0)));
}

Outputs range(Node& node) {
  node.ignore({"stash_type"});  // Each element is computed by itself, in float32 or better.
  return formats::range(node.input(0), node.input(1), node.input(2));
}

Outputs eye_like(Node& node) {
  const Wire x = node.input(0).of_rank(2);
  const Wire rows = x.iota(x.size(0)).unsqueeze(1);
  const Wire ones = equal(x.iota(x.size(1)) - rows, rows.scalar_of(node.integer("k", 0)));
  return ones.cast(node.element_type("dtype", x.dtype()));
}

Outputs one_hot(Node& node) {
  const Wire indices = node.input(0).cast(DType::Int64).unsqueeze(node.integer("axis", -1));
  const Dim depth = dim_of(node.input(1));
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

const OpTable generator_ops = generator_table;

}  // namespace offramp::onnx
