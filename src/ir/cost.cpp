#include "ir/cost.hpp"

#include <algorithm>

#include "ir/symbols.hpp"
#include "tensor/dtype.hpp"

namespace offramp::ir {
namespace {

std::optional<Type> with_fixed_shape(Type type, const Bindings& bindings) {
  const auto has_value = [&](const Dim& size) { return is_bound(size, bindings); };
  if (!type.is_shaped_tensor() || !std::ranges::all_of(type.shape, has_value)) {
    return std::nullopt;
  }
  type.shape = to_dims(bindings(type.shape));
  return type;
}

std::optional<Types> fixed_types(const Graph& graph, const ValueIds& values,
                                 const Bindings& bindings) {
  Types types;
  for (const Type* type : graph.types_of(values)) {
    std::optional<Type> fixed = type == nullptr ? Type() : with_fixed_shape(*type, bindings);
    if (!fixed) {
      return std::nullopt;
    }
    types.push_back(std::move(*fixed));
  }
  return types;
}

}  // namespace

std::optional<double> bytes_of(const Type& type, const Bindings& bindings) {
  const std::optional<Type> fixed = with_fixed_shape(type, bindings);
  if (!fixed) {
    return std::nullopt;
  }
  return static_cast<double>(storage_size(type.dtype, product(fixed->shape).value()));
}

std::optional<double> flops_of(const Graph& graph, const Node& node, const Bindings& bindings) {
  if (node.op.traits().only_moves_data) {
    return 0;
  }
  const std::optional<Types> inputs = fixed_types(graph, node.inputs, bindings);
  const std::optional<Types> outputs = fixed_types(graph, node.outputs, bindings);
  if (!inputs || !outputs || node.op.traits().is_control_flow) {
    return std::nullopt;
  }
  return node.op.flops(*inputs, *outputs);
}

}  // namespace offramp::ir
