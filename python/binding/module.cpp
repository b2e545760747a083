// The extension behind the Python package. It is private: it deals in tuples, and the package gives
// them their types and checks the arguments.

#include <nanobind/nanobind.h>

#include <chrono>

#include "dlpack.hpp"
#include "gil.hpp"
#include "offramp/offramp.hpp"
#include "options.hpp"
#include "tools.hpp"
#include "values.hpp"

namespace offramp::python {
namespace {

namespace nb = nanobind;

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

Model load_model(nb::handle model, const nb::dict& given) {
  const ModelSource source = to_source(model);
  const Options options = to_options(given);
  const WithoutGil released;
  return load(source, options);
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
    const WithGil acquired;
    if (PyErr_CheckSignals() != 0) {
      throw nb::python_error();
    }
    return !should_stop_.is_none() && nb::bool_(call_python(should_stop_));
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds interval{50};

  nb::handle should_stop_;
  Clock::time_point last_poll_ = Clock::now();
};

/// The outputs in `out` come back as None, since the caller has them.
nb::dict run_with(const std::function<NamedValues(const NamedValues&, const RunOptions&)>& run,
                  const nb::dict& inputs, nb::handle out, bool on_device, nb::handle should_stop) {
  Borrowed borrowed;
  const NamedValues values = borrowed.to_values(inputs);
  RunOptions options{StopPoller(should_stop), {}, on_device};
  if (!out.is_none()) {
    options.outputs = borrowed.to_values(nb::borrow<nb::dict>(out));
  }
  NamedValues outputs;
  {
    const WithoutGil released;
    outputs = run(values, options);
  }
  for (const auto& [name, value] : options.outputs) {
    outputs.set(name, {});
  }
  return from_values(outputs);
}

nb::dict run(const Model& model, const nb::dict& inputs, nb::handle out, bool on_device,
             nb::handle should_stop) {
  return run_with(
      [&](const auto& values, const auto& options) { return model.run(values, options); }, inputs,
      out, on_device, should_stop);
}

nb::dict run_session(Session& session, const nb::dict& inputs, nb::handle out, bool on_device,
                     nb::handle should_stop, std::int64_t logits_to_keep) {
  return run_with([&](const auto& values,
                      const auto& options) { return session.run(values, options, logits_to_keep); },
                  inputs, out, on_device, should_stop);
}

Session start_session(const Model& model, const nb::dict& state) {
  std::map<std::string, std::string> pairs;
  for (const auto [input, output] : state) {
    pairs[from_python(input)] = from_python(output);
  }
  return model.session(pairs);
}

nb::dict get_state(const Session& session) {
  NamedValues state;
  {
    const WithoutGil released;
    state = session.get_state();
  }
  return from_values(state);
}

void set_state(Session& session, const nb::dict& state) {
  Borrowed borrowed;
  session.set_state(borrowed.to_values(state));
}

Profile profile(const Model& model, const nb::dict& inputs, int runs) {
  Borrowed borrowed;
  const NamedValues values = borrowed.to_values(inputs);
  const WithoutGil released;
  return model.profile(values, runs);
}

void set_weights(Model& model, const nb::dict& weights) {
  Borrowed borrowed;
  const NamedValues values = borrowed.to_values(weights);
  const WithoutGil released;
  model.set_weights(values);
}

nb::tuple from_info(const ValueInfo& info) {
  const std::optional<Quantization>& steps = info.quantization;
  return nb::make_tuple(
      to_python(info.name), static_cast<int>(info.dtype),
      info.shape ? nb::object(from_dimensions(*info.shape)) : nb::none(),
      to_python(to_string(info.kind)), info.optional,
      steps ? nb::object(nb::make_tuple(steps->scale, steps->zero_point)) : nb::none());
}

nb::tuple from_entry(const std::pair<std::string, std::string>& entry) {
  return nb::make_tuple(to_python(entry.first), to_python(entry.second));
}

nb::list list_devices() {
  return list_of(devices(), [](const DeviceInfo& device) {
    return nb::make_tuple(to_python(device.name), device.available, to_python(device.reason),
                          list_of(device.units, [](const DeviceInfo::Unit& unit) {
                            return from_entry({unit.name, unit.description});
                          }));
  });
}

void define_model(nb::module_& module) {
  const nb::call_guard<WithoutGil> without_gil;
  nb::class_<Model>(module, "Model")
      .def("inputs", [](const Model& model) { return list_of(model.inputs(), from_info); })
      .def("outputs", [](const Model& model) { return list_of(model.outputs(), from_info); })
      .def("metadata", [](const Model& model) { return list_of(model.metadata(), from_entry); })
      .def("run", run, nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none())
      .def("session", start_session)
      .def("profile", profile)
      .def("explain", &Model::explain, without_gil)
      .def("weights", [](const Model& model) { return list_of(model.weights(), from_info); })
      .def("weight", [](const Model& model,
                        nb::handle name) { return from_value(model.weight(from_python(name))); })
      .def("set_weights", set_weights)
      .def("require_independent_rows", require_independent_rows, without_gil)
      .def("release_memory", &Model::release_memory, without_gil);
  nb::class_<Session>(module, "Session")
      .def("run", run_session, nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg())
      .def("reset", &Session::reset)
      .def("copy", &Session::copy, without_gil)
      .def("length", &Session::length)
      .def("rewind", &Session::rewind, without_gil)
      .def("get_state", get_state)
      .def("set_state", set_state);
  module.def("load", load_model);
}

void define_device_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "DeviceTensor")
      .def("dtype", [](const Tensor& tensor) { return static_cast<int>(tensor.dtype()); })
      .def("shape",
           [](const Tensor& tensor) {
             return list_of(tensor.shape(), [](std::int64_t size) { return size; });
           })
      .def("location", [](const Tensor& tensor) { return to_python(tensor.location()); })
      .def("to_dlpack", to_dlpack);
  module.def("from_dlpack", from_dlpack);
}

void define(nb::module_& module) {
  // A model that a daemon thread or a traceback still holds at exit is no leak worth a warning.
  nb::set_leak_warnings(false);
  guard_exit();
  nb::register_exception_translator(translate_error);
  define_model(module);
  define_device_tensor(module);
  define_tools(module);
  define_quantize(module);
  define_compat(module);
  nb::class_<CustomOp>(module, "CustomOp").def("name", [](const CustomOp& op) {
    return to_python(op.name);
  });
  module.def("make_custom_op", make_custom_op);
  module.def("load_ops", [](nb::handle path) {
    return list_of(load_ops(from_python(path)),
                   [](CustomOp op) { return nb::cast(std::move(op)); });
  });
  module.def("devices", list_devices);
  module.def("dtype_name", [](int number) { return to_python(to_string(DType(number))); });
  module.def("bit_width", [](int number) { return bit_width(DType(number)); });
  module.attr("version") = to_python(version());
}

}  // namespace
}  // namespace offramp::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature
  offramp::python::define_values(module);
  offramp::python::define(module);
}
