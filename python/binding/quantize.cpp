#include "offramp/quantize.hpp"

#include "gil.hpp"
#include "offramp/error.hpp"
#include "options.hpp"
#include "tools.hpp"
#include "values.hpp"

namespace offramp::python {
namespace {

namespace nb = nanobind;

/// From None, a folder's path, or a function that gives the next sample or None.
Calibration to_calibration(nb::handle given) {
  if (given.is_none()) {
    return {};
  }
  if (nb::isinstance<nb::bytes>(given)) {
    return std::filesystem::path(from_python(given));
  }
  return Calibration::Reader([given]() -> std::optional<NamedValues> {
    const WithGil acquired;
    const nb::object next = call_python(given);
    if (next.is_none()) {
      return std::nullopt;
    }
    Borrowed borrowed;
    NamedValues sample;
    for (const auto& [name, value] : borrowed.to_values(nb::cast<nb::dict>(next))) {
      if (!value.is_tensor() && value.kind() != Value::Kind::None) {
        throw InputError("input '" + name + "': expected an array");
      }
      sample.set(name, value.is_tensor() ? Value(value.tensor().clone()) : value);
    }
    return sample;
  });
}

bool raise_pending_signal() {
  const WithGil acquired;
  if (PyErr_CheckSignals() != 0) {
    throw nb::python_error();
  }
  return false;
}

QuantizeOptions to_settings(const nb::dict& given) {
  const nb::handle budget = given["max_error"];
  const nb::handle bits = given["weight_bits"];
  std::vector<std::string> exclude;
  for (const nb::handle entry : given["exclude"]) {
    exclude.push_back(from_python(entry));
  }
  return {.dynamic = nb::cast<bool>(given["dynamic"]),
          .method = CalibrationMethod(nb::cast<int>(given["method"])),
          .per_channel = nb::cast<bool>(given["per_channel"]),
          .weight_bits = bits.is_none() ? std::nullopt : std::optional(nb::cast<int>(bits)),
          .input_dtype = DType(nb::cast<int>(given["input_dtype"])),
          .output_dtype = DType(nb::cast<int>(given["output_dtype"])),
          .max_error = budget.is_none() ? std::nullopt : std::optional(nb::cast<double>(budget)),
          .exclude = std::move(exclude),
          .should_stop = raise_pending_signal};
}

QuantizeReport quantize_model(nb::handle model, nb::handle output, nb::handle samples,
                              const nb::dict& given_settings, const nb::dict& given_options) {
  const ModelSource source = to_source(model);
  const std::string path = from_python(output);
  const Calibration calibration = to_calibration(samples);
  const QuantizeOptions settings = to_settings(given_settings);
  const Options options = to_options(given_options);
  const WithoutGil released;
  return quantize(source, path, calibration, settings, options);
}

}  // namespace

void define_quantize(nb::module_& module) {
  nb::class_<QuantizeReport>(module, "QuantizeReport")
      .def("text", [](const QuantizeReport& report) { return to_python(to_string(report)); })
      .def("json", [](const QuantizeReport& report) { return to_python(to_json(report)); });
  module.def("quantize", quantize_model, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(),
             nb::arg());
}

}  // namespace offramp::python
