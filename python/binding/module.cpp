// The extension behind the Python package. It is private: it deals in tuples, and the package gives
// them their types and checks the arguments.

#include <nanobind/nanobind.h>

#include <chrono>

#include "offramp/offramp.hpp"
#include "values.hpp"

namespace offramp::python {
namespace {

namespace nb = nanobind;

template <class Range, class Convert>
nb::list list_of(const Range& items, Convert convert) {
  nb::list list;
  for (const auto& item : items) {
    list.append(convert(item));
  }
  return list;
}

std::vector<std::string> strings_of(nb::handle items) {
  std::vector<std::string> strings;
  for (const nb::handle item : items) {
    strings.push_back(from_python(item));
  }
  return strings;
}

void set_error(const char* type, const Error& error) {
  const std::string message = error.what();
  const nb::object text =
      nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "backslashreplace"));
  PyErr_SetObject(nb::module_::import_("offramp._errors").attr(type).ptr(), text.ptr());
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ModelError& error) {
    set_error("ModelError", error);
  } catch (const InputError& error) {
    set_error("InputError", error);
  } catch (const UnsupportedError& error) {
    set_error("UnsupportedError", error);
  } catch (const DeviceError& error) {
    set_error("DeviceError", error);
  } catch (const CancelledError& error) {
    set_error("CancelledError", error);
  } catch (const Error& error) {
    set_error("Error", error);
  }
}

Options to_options(const nb::dict& given) {
  Options options;
  options.devices = strings_of(given["devices"]);
  options.fallback = parse_fallback(from_python(given["fallback"]));
  options.precision = parse_precision(from_python(given["precision"]));
  options.threads = nb::cast<int>(given["threads"]);
  options.outputs = strings_of(given["outputs"]);
  options.optimize = nb::cast<bool>(given["optimize"]);
  options.limits = {nb::cast<int>(given["max_nesting"]),
                    nb::cast<std::size_t>(given["max_allocation"])};
  for (const auto [name, sizes] : nb::cast<nb::dict>(given["shapes"])) {
    Shape& shape = options.shapes[from_python(name)];
    for (const nb::handle size : sizes) {
      shape.push_back(nb::cast<std::int64_t>(size));
    }
  }
  for (const auto [key, value] : nb::cast<nb::dict>(given["options"])) {
    options.options[from_python(key)] = from_python(value);
  }
  return options;
}

Model load_file(const nb::bytes& path, const nb::dict& given) {
  const Options options = to_options(given);
  const std::filesystem::path file = from_python(path);
  const nb::gil_scoped_release released;
  return load(file, options);
}

Model load_bytes(const nb::bytes& bytes, const nb::dict& given) {
  const Options options = to_options(given);
  const std::span content(static_cast<const std::byte*>(bytes.data()), bytes.size());
  const nb::gil_scoped_release released;
  return load(content, options);
}

/// Lets Ctrl-C and the caller's function stop a run, taking the GIL only now and then.
class StopPoller {
 public:
  explicit StopPoller(nb::handle should_stop) : should_stop_(should_stop) {}

  bool operator()() {
    const Clock::time_point now = Clock::now();
    if (now - last_poll_ < interval) {
      return false;
    }
    last_poll_ = now;
    const nb::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) {
      throw nb::python_error();
    }
    return !should_stop_.is_none() && nb::bool_(should_stop_());
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds interval{50};

  nb::handle should_stop_;
  Clock::time_point last_poll_ = Clock::now();
};

NamedValues to_values(const nb::dict& inputs, Borrowed& borrowed) {
  NamedValues values;
  for (const auto [name, value] : inputs) {
    values.set(from_python(name), borrowed.to_value(value));
  }
  return values;
}

nb::dict run(const Model& model, const nb::dict& inputs, nb::handle should_stop) {
  Borrowed borrowed;
  const NamedValues values = to_values(inputs, borrowed);
  NamedValues outputs;
  {
    const nb::gil_scoped_release released;
    outputs = model.run(values, {StopPoller(should_stop)});
  }
  nb::dict results;
  for (const auto& [name, value] : outputs) {
    results[to_python(name)] = from_value(value);
  }
  return results;
}

nb::tuple from_node(const NodeName& node) {
  return nb::make_tuple(to_python(node.name), to_python(node.op));
}

nb::list profile(const Model& model, const nb::dict& inputs) {
  Borrowed borrowed;
  const NamedValues values = to_values(inputs, borrowed);
  std::vector<StepTime> steps;
  {
    const nb::gil_scoped_release released;
    steps = model.profile(values);
  }
  return list_of(steps, [](const StepTime& step) {
    return nb::make_tuple(to_python(step.device), to_python(step.kernel),
                          list_of(step.nodes, from_node), step.seconds);
  });
}

nb::tuple from_info(const ValueInfo& info) {
  const auto from_dimension = [](const Dimension& size) -> nb::object {
    const auto* name = std::get_if<std::string>(&size);
    return name != nullptr ? nb::object(to_python(*name)) : nb::int_(std::get<std::int64_t>(size));
  };
  return nb::make_tuple(to_python(info.name), static_cast<int>(info.dtype),
                        info.shape ? nb::object(list_of(*info.shape, from_dimension)) : nb::none(),
                        to_python(to_string(info.kind)), info.optional);
}

template <class Described>
nb::tuple from_described(const Described& item) {
  return nb::make_tuple(to_python(item.name), to_python(item.description));
}

nb::tuple explain(const Model& model) {
  Explanation explanation;
  {
    const nb::gil_scoped_release released;
    explanation = model.explain();
  }
  const auto from_partition = [](const Explanation::Partition& part) {
    return nb::make_tuple(to_python(part.device), to_python(part.scope),
                          list_of(part.nodes, from_node), part.reference, part.fallback);
  };
  const auto from_transfer = [](const Explanation::Transfer& transfer) {
    return nb::make_tuple(to_python(transfer.value), to_python(transfer.scope),
                          to_python(transfer.type), to_python(transfer.source),
                          to_python(transfer.destination),
                          transfer.bytes ? nb::object(nb::int_(*transfer.bytes)) : nb::none());
  };
  const auto from_refusal = [](const Explanation::Refusal& refusal) {
    return nb::make_tuple(from_node(refusal.node), to_python(refusal.scope),
                          to_python(refusal.device), to_python(refusal.reason));
  };
  return nb::make_tuple(
      list_of(explanation.devices, from_described<Explanation::Device>),
      list_of(explanation.partitions, from_partition),
      list_of(explanation.transfers, from_transfer), list_of(explanation.refusals, from_refusal),
      list_of(explanation.unplaced, to_python), to_python(to_string(explanation)));
}

nb::list list_devices() {
  return list_of(devices(), [](const DeviceInfo& device) {
    return nb::make_tuple(to_python(device.name), device.available, to_python(device.reason),
                          list_of(device.units, from_described<DeviceInfo::Unit>));
  });
}

void define(nb::module_& module) {
  // A model that a daemon thread or a traceback still holds at exit is no leak worth a warning.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  nb::class_<Model>(module, "Model")
      .def("inputs", [](const Model& model) { return list_of(model.inputs(), from_info); })
      .def("outputs", [](const Model& model) { return list_of(model.outputs(), from_info); })
      .def("run", run, nb::arg("inputs"), nb::arg("should_stop").none())
      .def("profile", profile)
      .def("explain", explain);
  module.def("load_file", load_file);
  module.def("load_bytes", load_bytes);
  module.def("devices", list_devices);
  module.def("dtype_name", [](int number) { return to_python(to_string(DType(number))); });
  module.def("bit_width", [](int number) { return bit_width(DType(number)); });
  module.attr("version") = to_python(version());
}

}  // namespace
}  // namespace offramp::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature
  offramp::python::define(module);
}
