#include "ir/type.hpp"

#include "support/format.hpp"

namespace offramp::ir {

Type common_type(const Type& a, const Type& b) {
  Type common;
  common.kind = a.kind == b.kind ? a.kind : Value::Kind::None;
  common.dtype = a.dtype == b.dtype ? a.dtype : DType::Undefined;
  common.optional = a.optional || b.optional;
  common.ranked = a.ranked && b.ranked && a.rank() == b.rank() && a.kind == b.kind;
  for (int axis = 0; common.ranked && axis < a.rank(); ++axis) {
    common.shape.push_back(a.shape[axis] == b.shape[axis] ? a.shape[axis] : Dim::unknown());
  }
  return common;
}

std::string to_string(const Type& type) {
  std::string text = fmt::format("{}{}", type.dtype, type.ranked ? bracketed(type.shape) : "[...]");
  if (type.kind == Value::Kind::None) {
    text = "any";
  } else if (type.kind != Value::Kind::Tensor) {
    text = fmt::format("{}<{}>", type.kind, text);
  }
  return type.optional ? fmt::format("optional<{}>", text) : text;
}

}  // namespace offramp::ir
