#include "tools.hpp"

#include "gil.hpp"
#include "offramp/graph.hpp"
#include "offramp/tools.hpp"
#include "options.hpp"
#include "values.hpp"

namespace offramp::python {
namespace {

namespace nb = nanobind;

/// The package builds a report's fields from its JSON.
template <class Report>
nb::class_<Report> define_report(nb::module_& module, const char* name) {
  return nb::class_<Report>(module, name)
      .def("text", [](const Report& report) { return to_python(to_string(report)); })
      .def("json", [](const Report& report) { return to_python(to_json(report)); });
}

nb::tuple reproducer_of(const Verification& verification) {
  const Verification::Fault& fault = verification.fault.value();
  return nb::make_tuple(nb::bytes(fault.reproducer.data(), fault.reproducer.size()),
                        from_values(fault.reproducer_inputs));
}

void define_reports(nb::module_& module) {
  define_report<Explanation>(module, "Explanation")
      .def("dot", [](const Explanation& report) { return to_python(to_dot(report)); })
      .def("html", [](const Explanation& report) { return to_python(to_html(report)); })
      .def("html_with", [](const Explanation& report, const Profile& profile) {
        return to_python(to_html(report, profile));
      });
  define_report<Profile>(module, "Profile")
      .def("table", [](const Profile& report) { return to_python(to_table(report)); })
      .def("trace", [](const Profile& report) { return to_python(to_trace(report)); });
  define_report<Inspection>(module, "Inspection");
  define_report<Verification>(module, "Verification").def("reproducer", reproducer_of);
}

void define_graph(nb::module_& module) {
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<int>())
      .def("add_input",
           [](Graph& graph, nb::handle name, nb::handle pair) {
             const TensorType type = to_type(pair);
             graph.add_input(from_python(name), type.dtype, type.shape);
           })
      .def("add_constant",
           [](Graph& graph, nb::handle name, nb::handle tensor) {
             graph.add_constant(from_python(name), Borrowed().to_value(tensor).tensor());
           })
      .def("add_node",
           [](Graph& graph, nb::handle op, nb::handle inputs, nb::handle outputs,
              const nb::dict& attributes, nb::handle name) {
             graph.add_node(from_python(op), vector_of(inputs, from_python),
                            vector_of(outputs, from_python), to_attributes(attributes),
                            from_python(name));
           })
      .def("add_output", [](Graph& graph, nb::handle name) { graph.add_output(from_python(name)); })
      .def("copy", [](const Graph& graph) { return graph; })
      .def("save", [](const Graph& graph, nb::handle path, const nb::dict& given) {
        graph.save(from_python(path), to_options(given).custom_ops);
      });
}

Inspection inspect_model(nb::handle model, const nb::dict& given) {
  const ModelSource source = to_source(model);
  const Options options = to_options(given);
  const WithoutGil released;
  return inspect(source, options);
}

Verification verify_model(nb::handle model, const nb::dict& inputs, const nb::dict& given,
                          nb::handle tolerance) {
  const ModelSource source = to_source(model);
  const Options options = to_options(given);
  const auto bound =
      tolerance.is_none() ? std::nullopt : std::optional(nb::cast<double>(tolerance));
  Borrowed borrowed;
  const NamedValues values = borrowed.to_values(inputs);
  const WithoutGil released;
  return verify(source, values, options, bound);
}

void optimize_model(nb::handle model, nb::handle output, const nb::dict& given) {
  const ModelSource source = to_source(model);
  const Options options = to_options(given);
  const std::string path = from_python(output);
  const WithoutGil released;
  optimize(source, path, options);
}

}  // namespace

ModelSource to_source(nb::handle object) {
  if (nb::isinstance<nb::bytes>(object)) {
    const auto bytes = nb::borrow<nb::bytes>(object);
    return std::span(static_cast<const std::byte*>(bytes.data()), bytes.size());
  }
  if (nb::isinstance<nb::tuple>(object)) {
    return from_python(object[0]);
  }
  return nb::cast<const Graph&>(object);
}

void define_tools(nb::module_& module) {
  define_reports(module);
  define_graph(module);
  module.def("inspect", inspect_model);
  module.def("verify", verify_model, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("optimize", optimize_model);
}

}  // namespace offramp::python
