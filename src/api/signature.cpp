#include "api/signature.hpp"

#include <map>

#include "ir/ops/quantize.hpp"
#include "ir/rewrite.hpp"
#include "support/format.hpp"
#include "support/ranges.hpp"

namespace offramp {
namespace {

ValueInfo describe_port(const std::string& name, const ir::Type& inferred, const ir::Type& declared,
                        bool is_input) {
  const ir::Type& kind_source = inferred.kind == Value::Kind::None ? declared : inferred;
  ValueInfo info{name, inferred.dtype == DType::Undefined ? declared.dtype : inferred.dtype,
                 std::nullopt, kind_source.kind, kind_source.optional};
  const ir::Type& shape_source = inferred.ranked ? inferred : declared;
  if (!shape_source.ranked) {
    return info;
  }
  const bool has_names = declared.ranked && declared.rank() == shape_source.rank();
  info.shape.emplace();
  for (int axis = 0; axis < shape_source.rank(); ++axis) {
    const Dim& size = shape_source.shape[axis];
    if (size.is_constant()) {
      info.shape->emplace_back(size.value());
    } else {
      const bool named = has_names && !is_input && declared.shape[axis].is_symbol();
      info.shape->emplace_back(to_string(named ? declared.shape[axis] : size));
    }
  }
  return info;
}

/// Of a Quantize or Dequantize node with one constant scale.
std::optional<Quantization> parameters_of(const ir::Graph& graph, const ir::Node& node) {
  const std::optional<double> scale = ir::scalar_constant(graph, node.input(1));
  const std::optional<double> zero_point =
      node.input(2) == ir::ValueId::None ? 0 : ir::scalar_constant(graph, node.input(2));
  if (!scale || !zero_point) {
    return std::nullopt;
  }
  return Quantization{*scale, static_cast<std::int64_t>(*zero_point)};
}

std::optional<Quantization> quantization_of_input(const ir::Graph& graph, ir::ValueId value) {
  for (ir::ValueIds views = {value}; !views.empty();) {
    const ir::ValueId view = views.back();
    views.pop_back();
    for (const ir::NodeId reader : graph.uses(view)) {
      const ir::Node& node = graph.node(reader);
      if (node.op.is<ir::Dequantize>() && node.input(0) == view) {
        return parameters_of(graph, node);
      }
      if (node.op.traits().is_view) {
        views.push_back(node.output());
      }
    }
  }
  return std::nullopt;
}

std::optional<Quantization> quantization_of(const ir::Graph& graph, ir::ValueId value) {
  ir::NodeId maker = graph.producer(value);
  if (maker == ir::NodeId::None) {
    return quantization_of_input(graph, value);
  }
  while (maker != ir::NodeId::None && graph.node(maker).op.traits().is_view) {
    maker = graph.producer(graph.node(maker).input(0));
  }
  return maker != ir::NodeId::None && graph.node(maker).op.is<ir::Quantize>()
             ? parameters_of(graph, graph.node(maker))
             : std::nullopt;
}

}  // namespace

ValueInfo describe_value(const std::string& name, const ir::Type& type) {
  return describe_port(name, type, type, false);
}

std::string quoted_names(const std::vector<ValueInfo>& infos) {
  const auto names = transformed<std::vector<std::string>>(
      infos, [&](const ValueInfo& info) { return fmt::format("'{}'", info.name); });
  return join(names);
}

std::vector<ValueInfo> describe_ports(const ir::Graph& graph, const std::vector<ir::Port>& ports,
                                      const std::vector<formats::DeclaredPort>& declared) {
  std::map<std::string_view, const ir::Type*> declared_types;
  for (const formats::DeclaredPort& port : declared) {
    declared_types[port.name] = &port.type;
  }
  std::vector<ValueInfo> infos;
  for (const ir::Port& port : ports) {
    const ir::Type& inferred = graph.type(port.value);
    const auto found = declared_types.find(port.name);
    infos.push_back(describe_port(port.name, inferred,
                                  found == declared_types.end() ? inferred : *found->second,
                                  graph.producer(port.value) == ir::NodeId::None));
    infos.back().quantization = quantization_of(graph, port.value);
  }
  return infos;
}

}  // namespace offramp
