#include "api/signature.hpp"

#include <map>

namespace offramp {
namespace {

ValueInfo describe_port(const std::string& name, const ir::Type& inferred,
                        const ir::Type& declared) {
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
      const bool named = has_names && declared.shape[axis].is_symbol();
      info.shape->emplace_back(to_string(named ? declared.shape[axis] : size));
    }
  }
  return info;
}

}  // namespace

std::vector<ValueInfo> describe_ports(const ir::Graph& graph, const std::vector<ir::Port>& ports,
                                      const std::vector<onnx::DeclaredPort>& declared) {
  std::map<std::string_view, const ir::Type*> declared_types;
  for (const onnx::DeclaredPort& port : declared) {
    declared_types[port.name] = &port.type;
  }
  std::vector<ValueInfo> infos;
  for (const ir::Port& port : ports) {
    const ir::Type& inferred = graph.type(port.value);
    const auto found = declared_types.find(port.name);
    infos.push_back(describe_port(port.name, inferred,
                                  found == declared_types.end() ? inferred : *found->second));
  }
  return infos;
}

}  // namespace offramp
