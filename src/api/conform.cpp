#include "api/conform.hpp"

#include <algorithm>

#include "api/signature.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"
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

/// The first and the last address of a tensor that has elements.
std::pair<std::intptr_t, std::intptr_t> extent_of(const Tensor& tensor) {
  std::int64_t first = 0;
  std::int64_t last = 0;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const std::int64_t reach = (tensor.shape()[axis] - 1) * tensor.strides()[axis];
    (reach < 0 ? first : last) += reach;
  }
  const auto start = reinterpret_cast<std::intptr_t>(tensor.pointer());
  const int bits = bit_width(tensor.dtype());
  return {start + (first * bits / 8), start + (((last + 1) * bits) - 1) / 8};
}

bool overlaps(const Tensor& a, const Value& value) {
  if (value.kind() == Value::Kind::Sequence) {
    return std::ranges::any_of(value.elements(),
                               [&](const Value& element) { return overlaps(a, element); });
  }
  if (!value.is_tensor() || a.size() == 0 || value.tensor().size() == 0) {
    return false;
  }
  const Tensor& b = value.tensor();
  return a.location() == b.location() && extent_of(a).first <= extent_of(b).second &&
         extent_of(b).first <= extent_of(a).second;
}

bool is_same(const Tensor& a, const Value& value) {
  return value.is_tensor() && a.pointer() == value.tensor().pointer() &&
         a.dtype() == value.tensor().dtype() && a.shape() == value.tensor().shape() &&
         a.is_contiguous() && value.tensor().is_contiguous();
}

}  // namespace

Value conform_input(const Value& value, const ir::Type& type) {
  if (value.kind() == Value::Kind::Sequence) {
    auto elements = transformed<std::vector<Value>>(
        value.elements(), [&](const Value& element) { return conform_input(element, type); });
    return Value::sequence(std::move(elements));
  }
  if (value.kind() == Value::Kind::Map) {
    return Value::map(value.keys(), conform_input(value.values(), type).tensor());
  }
  if (!value.is_tensor() || value.tensor().dtype() == type.dtype ||
      value.tensor().location() != host_memory().name()) {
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

std::vector<Tensor> arrange_outputs(
    const std::vector<ValueInfo>& outputs, const NamedValues& given, const NamedValues& inputs,
    const std::function<bool(const std::string&, const std::string&)>& may_share) {
  std::vector<Tensor> into(given.size() == 0 ? 0 : outputs.size());
  for (const auto& entry : given) {
    const auto& [name, value] = entry;
    const auto found = std::ranges::find(outputs, name, &ValueInfo::name);
    if (found == outputs.end()) {
      fail<InputError>("unknown output '{}': expected {}", name, quoted_names(outputs));
    }
    if (!value.is_tensor() || value.tensor().dtype() == DType::Undefined) {
      fail<InputError>("output '{}': only a tensor can be written into", name);
    }
    for (const NamedValues* others : {&inputs, &given}) {
      for (const auto& other : *others) {
        const auto is_shared_cache = [&] {
          return others == &inputs && is_same(value.tensor(), other.second) &&
                 may_share(other.first, name);
        };
        if (&other != &entry && overlaps(value.tensor(), other.second) && !is_shared_cache()) {
          fail<InputError>("the tensor given for output '{}' overlaps '{}'", name, other.first);
        }
      }
    }
    into[found - outputs.begin()] = value.tensor();
  }
  return into;
}

Value detach_output(Value value) {
  switch (value.kind()) {
    case Value::Kind::Tensor: {
      const Tensor& tensor = value.tensor();
      const std::shared_ptr<Buffer>& buffer = Storage::buffer(tensor);
      const bool alone = buffer.use_count() == 1 && buffer->is_owned() && tensor.is_contiguous();
      return alone || !buffer->space().is_host() ? std::move(value) : Value(tensor.clone());
    }
    case Value::Kind::Sequence: {
      auto elements = transformed<std::vector<Value>>(
          value.elements(), [&](const Value& element) { return detach_output(element); });
      return Value::sequence(std::move(elements));
    }
    case Value::Kind::Map: return Value::map(value.keys().clone(), value.values().clone());
    default: return value;
  }
}

}  // namespace offramp
