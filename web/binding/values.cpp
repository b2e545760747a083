#include "binding/values.hpp"

#include "support/fail.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"

namespace offramp::web {
namespace {

Tensor tensor_from(const Json& json) {
  const DType dtype = parse_dtype(json["dtype"].get<std::string>());
  const Shape shape = json["shape"];
  const std::int64_t count = element_count(shape);
  if (dtype == DType::String) {
    return Tensor::of<std::string>(shape, json["strings"]);
  }
  const std::size_t bytes = json["bytes"];
  if (bytes != storage_size(dtype, count)) {
    fail<InputError>("expected data for {} elements of {}, the shape {}, found {} bytes", count,
                     dtype, bracketed(shape), bytes);
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr): JavaScript has nothing else.
  const auto* address = reinterpret_cast<const void*>(json["address"].get<std::uintptr_t>());
  return Tensor::borrow(dtype, shape, address);
}

Json tensor_json(const Tensor& tensor) {
  Json json = {{"dtype", to_string(tensor.dtype())}, {"shape", tensor.shape()}};
  if (tensor.dtype() == DType::String) {
    json["strings"] = tensor.data<std::string>();
  } else {
    json["address"] = reinterpret_cast<std::uintptr_t>(tensor.bytes());
    json["bytes"] = tensor.byte_size();
  }
  return json;
}

}  // namespace

Value value_from(const Json& json) {
  if (json.is_null()) {
    return {};
  }
  if (json.is_array()) {
    std::vector<Value> elements;
    for (const Json& element : json) {
      elements.push_back(value_from(element));
    }
    return Value::sequence(std::move(elements));
  }
  return json.contains("keys") ? Value::map(tensor_from(json["keys"]), tensor_from(json["values"]))
                               : tensor_from(json);
}

Json to_json(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::Tensor: return tensor_json(value.tensor());
    case Value::Kind::Map:
      return {{"keys", tensor_json(value.keys())}, {"values", tensor_json(value.values())}};
    case Value::Kind::Sequence: {
      Json elements = Json::array();
      for (const Value& element : value.elements()) {
        elements.push_back(to_json(element));
      }
      return elements;
    }
    default: return {};
  }
}

}  // namespace offramp::web
