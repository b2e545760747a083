#include "options.hpp"

#include <nlohmann/json.hpp>

#include "api/options/table.hpp"
#include "gil.hpp"
#include "values.hpp"

namespace offramp::python {
namespace {

namespace nb = nanobind;

template <class T>
std::vector<T> numbers_of(nb::handle items) {
  return vector_of(items, [](nb::handle item) { return nb::cast<T>(item); });
}

nlohmann::ordered_json to_json(nb::handle value) {
  if (nb::isinstance<nb::dict>(value)) {
    auto members = nlohmann::ordered_json::object();
    for (const auto [key, member] : nb::borrow<nb::dict>(value)) {
      members[from_python(key)] = to_json(member);
    }
    return members;
  }
  if (nb::isinstance<nb::list>(value)) {
    return vector_of(value, to_json);
  }
  if (nb::isinstance<nb::str>(value)) {
    return from_python(value);
  }
  if (nb::isinstance<nb::bool_>(value)) {
    return nb::cast<bool>(value);
  }
  if (std::uint64_t count = 0; nb::isinstance<nb::int_>(value) && nb::try_cast(value, count)) {
    return count;
  }
  return value.is_none() ? nlohmann::ordered_json()
                         : nlohmann::ordered_json(nb::cast<double>(value));
}

/// A copy, so that it owes nothing to Python.
Tensor to_own_tensor(nb::handle object) {
  return Borrowed().to_value(object).tensor().clone();
}

AttributeValue to_attribute(int kind, nb::handle value) {
  switch (kind) {
    case 0: return nb::cast<std::int64_t>(value);
    case 1: return nb::cast<double>(value);
    case 2: return from_python(value);
    case 3: return to_own_tensor(value);
    case 4: return numbers_of<std::int64_t>(value);
    case 5: return numbers_of<double>(value);
    default: return vector_of(value, from_python);
  }
}

struct AttributeToPython {
  nb::object operator()(std::int64_t value) const { return nb::int_(value); }
  nb::object operator()(double value) const { return nb::float_(value); }
  nb::object operator()(const std::string& value) const { return to_python(value); }
  nb::object operator()(const Tensor& value) const { return from_value(value.clone()); }
  template <class T>
  nb::object operator()(const std::vector<T>& values) const {
    return list_of(values, *this);
  }
};

nb::dict from_attributes(const Attributes& attributes) {
  nb::dict converted;
  for (const auto& [name, value] : attributes) {
    converted[to_python(name)] = std::visit(AttributeToPython(), value);
  }
  return converted;
}

std::shared_ptr<nb::object> share_between_threads(nb::handle object) {
  return {new nb::object(nb::borrow(object)), [](nb::object* held) {
            const WithGil acquired;
            delete held;
          }};
}

}  // namespace

Options to_options(const nb::dict& given) {
  Options options;
  read_options(to_json(given["table"]), {}, options);
  options.custom_ops =
      vector_of(given["custom_ops"], [](nb::handle op) { return nb::cast<CustomOp>(op); });
  return options;
}

TensorType to_type(nb::handle pair) {
  return {static_cast<DType>(nb::cast<int>(pair[0])), vector_of(pair[1], [](nb::handle size) {
            return nb::isinstance<nb::str>(size) ? Dimension(from_python(size))
                                                 : Dimension(nb::cast<std::int64_t>(size));
          })};
}

nb::list from_dimensions(const std::vector<Dimension>& shape) {
  return list_of(shape,
                 [](const Dimension& size) { return std::visit(AttributeToPython(), size); });
}

Attributes to_attributes(const nb::dict& given) {
  Attributes attributes;
  for (const auto [name, pair] : given) {
    attributes[from_python(name)] = to_attribute(nb::cast<int>(pair[0]), pair[1]);
  }
  return attributes;
}

CustomOp make_custom_op(nb::handle name, nb::handle infer, nb::handle run) {
  const auto from_type = [](const TensorType& type) {
    return nb::make_tuple(static_cast<int>(type.dtype), from_dimensions(type.shape));
  };
  // Copied, because nothing stops Python from keeping or changing an array.
  const auto from_tensor = [](const Tensor& tensor) {
    return from_value(tensor.dtype() == DType::Undefined ? Value() : Value(tensor.clone()));
  };
  return {from_python(name),
          [=, rule = share_between_threads(infer)](const std::vector<TensorType>& inputs,
                                                   const Attributes& attributes) {
            const WithGil acquired;
            return vector_of(call_python(*rule, nb::make_tuple(list_of(inputs, from_type),
                                                               from_attributes(attributes))),
                             to_type);
          },
          [=, function = share_between_threads(run)](const std::vector<Tensor>& inputs,
                                                     const Attributes& attributes) {
            const WithGil acquired;
            return vector_of(call_python(*function, nb::make_tuple(list_of(inputs, from_tensor),
                                                                   from_attributes(attributes))),
                             to_own_tensor);
          }};
}

}  // namespace offramp::python
