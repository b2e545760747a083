#include "formats/onnx/custom_ops.hpp"

#include <algorithm>

#include "formats/onnx/node.hpp"
#include "formats/onnx/scope.hpp"
#include "formats/onnx/write/public_attributes.hpp"
#include "ir/ops/custom.hpp"
#include "support/ranges.hpp"

namespace offramp::onnx {
namespace {

AttributeValue value_of(const Node& node, const Attribute& attribute) {
  using Kind = Attribute::Kind;
  const Name name = attribute.name;
  switch (node.attribute(name).kind) {
    case Kind::Integer: return node.integer(name);
    case Kind::Real: return node.real(name);
    case Kind::Text: return std::string(node.text(name));
    case Kind::Tensor: return node.tensor(name).clone();
    case Kind::Integers: return node.integers(name);
    case Kind::Reals: return node.reals(name);
    case Kind::Texts: {
      const Names texts = node.texts(name);
      return std::vector<std::string>(texts.begin(), texts.end());
    }
    default:
      fail<UnsupportedError>(
          "a custom op takes numbers, strings and tensors as attributes, and '{}' is none of these",
          name);
  }
}

}  // namespace

const CustomOp* find_custom_op(std::span<const CustomOp> ops, const NodeDef& node) {
  const auto found = std::ranges::find_if(ops, [&](const CustomOp& op) {
    return split_op_name(op.name) == std::pair(node.domain, node.op_type);
  });
  return found == ops.end() ? nullptr : &*found;
}

Outputs translate_custom_op(Node& node, const NodeDef& definition, const CustomOp& op) {
  ir::Custom custom{{node.scope().session().custom_ops, &op}, {}};
  for (const Attribute& attribute : definition.attributes) {
    if (node.has(attribute.name)) {
      custom.attributes.emplace(attribute.name, value_of(node, attribute));
    }
  }
  ir::ValueIds inputs;
  for (int i = 0; i < node.input_count(); ++i) {
    inputs.push_back(node.optional_input(i).id());
  }
  auto outputs = transformed<Wires>(node.add_multi(std::move(custom), std::move(inputs)),
                                    [&](const ir::ValueId output) { return node.wire(output); });
  if (std::ssize(outputs) < node.output_count()) {
    fail<ModelError>("the node has {} outputs, but the shape rule gave {}", node.output_count(),
                     outputs.size());
  }
  return outputs;
}

}  // namespace offramp::onnx
