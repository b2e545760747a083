#include "api/conform.hpp"

#include "support/fail.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

namespace offramp {
namespace {

bool is_integral(DType dtype) {
  return is_integer(dtype) || dtype == DType::Bool;
}

Tensor convert_integers(const Tensor& tensor, DType to) {
  Tensor converted = cast(tensor, to);
  const std::vector<std::int64_t> before = to_ints(tensor);
  const std::vector<std::int64_t> after = to_ints(converted);
  // UInt64 keeps its bit pattern in an int64, so there a negative number is a very large one.
  const bool was_unsigned = tensor.dtype() == DType::UInt64;
  const bool sign_changes_meaning = was_unsigned != (to == DType::UInt64);
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (before[i] != after[i] || (sign_changes_meaning && before[i] < 0)) {
      fail<InputError>("expected {}, found {} with the value {}, which does not fit", to,
                       tensor.dtype(),
                       was_unsigned ? std::to_string(static_cast<std::uint64_t>(before[i]))
                                    : std::to_string(before[i]));
    }
  }
  return converted;
}

}  // namespace

Value conform_input(const Value& value, const ir::Type& type) {
  if (value.kind() == Value::Kind::Sequence) {
    std::vector<Value> elements;
    for (const Value& element : value.elements()) {
      elements.push_back(conform_input(element, type));
    }
    return Value::sequence(std::move(elements));
  }
  if (value.kind() == Value::Kind::Map) {
    return Value::map(value.keys(), conform_input(value.values(), type).tensor());
  }
  if (!value.is_tensor() || value.tensor().dtype() == type.dtype) {
    return value;
  }
  const Tensor& tensor = value.tensor();
  if (is_float(tensor.dtype()) && is_float(type.dtype)) {
    return cast(tensor, type.dtype);
  }
  if (is_integral(tensor.dtype()) && is_integral(type.dtype)) {
    return convert_integers(tensor, type.dtype);
  }
  return value;
}

Value detach_output(Value value) {
  switch (value.kind()) {
    case Value::Kind::Tensor: {
      const Tensor& tensor = value.tensor();
      const std::shared_ptr<Buffer>& buffer = Storage::buffer(tensor);
      const bool alone = buffer.use_count() == 1 && buffer->is_owned() && tensor.is_contiguous();
      return alone ? std::move(value) : Value(tensor.clone());
    }
    case Value::Kind::Sequence: {
      std::vector<Value> elements;
      for (const Value& element : value.elements()) {
        elements.push_back(detach_output(element));
      }
      return Value::sequence(std::move(elements));
    }
    case Value::Kind::Map: return Value::map(value.keys().clone(), value.values().clone());
    default: return value;
  }
}

}  // namespace offramp
