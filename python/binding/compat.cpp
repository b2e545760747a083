// What offramp.compat needs beyond the public API.

#include <nanobind/stl/vector.h>

#include "formats/onnx/file/outline.hpp"
#include "gil.hpp"
#include "tools.hpp"
#include "values.hpp"

namespace offramp::python {
namespace {

namespace nb = nanobind;
using onnx::Outline;

/// Its size, its name or None; and its denotation.
nb::tuple from_axis(const Outline::Axis& axis) {
  nb::object size = axis.name.empty() ? nb::none() : nb::object(to_python(axis.name));
  if (axis.size.value_or(-1) >= 0) {
    size = nb::int_(*axis.size);
  }
  return nb::make_tuple(size, to_python(axis.denotation));
}

nb::tuple from_port(const Outline::Port& port) {
  const auto from_container = [](const std::pair<std::string, std::int64_t>& container) {
    return nb::make_tuple(to_python(container.first), container.second);
  };
  return nb::make_tuple(to_python(port.name), list_of(port.containers, from_container),
                        port.element_type, list_of(port.axes, from_axis), port.is_overridable);
}

nb::object outline_of(nb::handle model) {
  const ModelSource source = to_source(model);
  std::optional<Outline> outline;
  {
    const WithoutGil released;
    outline = onnx::read_outline(source);
  }
  if (!outline) {
    return nb::none();
  }
  const nb::dict about;
  about["producer_name"] = to_python(outline->producer_name);
  about["domain"] = to_python(outline->domain);
  about["description"] = to_python(outline->description);
  about["graph_name"] = to_python(outline->graph_name);
  about["graph_description"] = to_python(outline->graph_description);
  if (outline->version) {
    about["version"] = *outline->version;
  }
  return nb::make_tuple(about, list_of(outline->inputs, from_port),
                        list_of(outline->outputs, from_port));
}

Tensor borrow_address(nb::handle device, int dtype, Shape shape, std::uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python knows a device's memory only by its address
  const auto* pointer = reinterpret_cast<const void*>(address);
  return Tensor::borrow_on(from_python(device), DType(dtype), std::move(shape), pointer);
}

}  // namespace

void define_compat(nb::module_& module) {
  module.def("read_outline", outline_of);
  module.def("borrow_on", borrow_address);
  module.def("address_of", [](const Tensor& tensor) {
    return reinterpret_cast<std::uintptr_t>(tensor.pointer());
  });
}

}  // namespace offramp::python
