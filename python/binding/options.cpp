#include "options.hpp"

#include "gil.hpp"
#include "values.hpp"

namespace offramp::python {
namespace {

namespace nb = nanobind;

template <class T>
std::vector<T> numbers_of(nb::handle items) {
  return vector_of(items, [](nb::handle item) { return nb::cast<T>(item); });
}

Preprocessing to_preprocessing(nb::handle parts) {
  return {static_cast<DType>(nb::cast<int>(parts[0])), nb::cast<bool>(parts[1]),
          nb::cast<bool>(parts[2]), numbers_of<double>(parts[3]), numbers_of<double>(parts[4])};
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
  options.devices = vector_of(given["devices"], from_python);
  options.fallback = parse_fallback(from_python(given["fallback"]));
  options.precision = parse_precision(from_python(given["precision"]));
  options.threads = nb::cast<int>(given["threads"]);
  options.outputs = vector_of(given["outputs"], from_python);
  options.optimize = nb::cast<bool>(given["optimize"]);
  options.limits = {nb::cast<int>(given["max_nesting"]),
                    nb::cast<std::size_t>(given["max_allocation"]),
                    nb::cast<std::size_t>(given["max_memory"])};
  options.disable = vector_of(given["disable"], from_python);
  options.keep_fp32 = vector_of(given["keep_fp32"], from_python);
  options.keep_on_cpu = vector_of(given["keep_on_cpu"], from_python);
  options.custom_ops =
      vector_of(given["custom_ops"], [](nb::handle op) { return nb::cast<CustomOp>(op); });
  for (const auto [name, sizes] : nb::cast<nb::dict>(given["shapes"])) {
    options.shapes[from_python(name)] = numbers_of<std::int64_t>(sizes);
  }
  for (const auto [key, value] : nb::cast<nb::dict>(given["options"])) {
    options.options[from_python(key)] = from_python(value);
  }
  for (const auto [name, steps] : nb::cast<nb::dict>(given["preprocess"])) {
    options.preprocess[from_python(name)] = to_preprocessing(steps);
  }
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
