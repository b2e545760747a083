#include "ir/graph.hpp"
#include "support/format.hpp"
#include "support/ranges.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::ir {
namespace {

std::string reference(const Graph& graph, ValueId value) {
  if (value == ValueId::None) {
    return "_";
  }
  const Tensor* constant = graph.constant(value);
  if (constant == nullptr) {
    return fmt::format("%{}", index(value));
  }
  const bool shown =
      constant->size() == 1 && (is_float(constant->dtype()) || is_integer(constant->dtype()));
  return shown ? fmt::format("{:g}", to_doubles(*constant).front()) : to_string(graph.type(value));
}

}  // namespace

std::string to_string(const Graph& graph) {
  std::string text;
  for (const Port& input : graph.inputs()) {
    text += fmt::format("input %{}: {} '{}'\n", index(input.value), graph.type(input.value),
                        input.name);
  }
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph.node(id);
    const auto outputs =
        transformed<std::vector<std::string>>(node.outputs, [&](const ValueId output) {
          return fmt::format("%{}: {}", index(output), graph.type(output));
        });
    const auto inputs = transformed<std::vector<std::string>>(
        node.inputs, [&](const ValueId input) { return reference(graph, input); });
    text += fmt::format("{} = {} {}\n", join(outputs), node.op, join(inputs));
  }
  for (const Port& output : graph.outputs()) {
    text += fmt::format("output {} '{}'\n", reference(graph, output.value), output.name);
  }
  return text;
}

}  // namespace offramp::ir
