#include "offramp/value.hpp"

#include "support/fail.hpp"
#include "tensor/sequence.hpp"

namespace offramp {

Value Value::sequence(std::vector<Value> elements) {
  Value value;
  value.kind_ = Kind::Sequence;
  value.parts_ = std::make_shared<const Sequence>(std::move(elements));
  return value;
}

Value Value::map(Tensor keys, Tensor values) {
  if (keys.rank() != 1 || keys.shape() != values.shape()) {
    fail<InputError>("a map needs keys and values of rank 1 and equal length, found {} and {}",
                     bracketed(keys.shape()), bracketed(values.shape()));
  }
  Value value = sequence({std::move(keys), std::move(values)});
  value.kind_ = Kind::Map;
  return value;
}

const Tensor& Value::tensor() const {
  expect(Kind::Tensor);
  return tensor_;
}

const std::vector<Value>& Value::elements() const {
  expect(Kind::Sequence);
  return parts_->elements();
}

const Tensor& Value::keys() const {
  expect(Kind::Map);
  return parts_->elements().front().tensor();
}

const Tensor& Value::values() const {
  expect(Kind::Map);
  return parts_->elements().back().tensor();
}

void Value::expect(Kind kind) const {
  if (kind_ != kind) {
    fail<InputError>("expected a {}, found {}{}", kind, kind_ == Kind::None ? "" : "a ", kind_);
  }
}

std::string_view to_string(Value::Kind kind) {
  switch (kind) {
    case Value::Kind::Tensor: return "tensor";
    case Value::Kind::Sequence: return "sequence";
    case Value::Kind::Map: return "map";
    default: return "none";
  }
}

}  // namespace offramp
