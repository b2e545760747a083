#include "formats/onnx/write/export.hpp"

#include "formats/onnx/write/node_writer.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp::onnx {
namespace {

/// The graph knows less of some types than the file that it came from.
PortDef declare_port(Export& session, Name name, const ir::Type& type, bool is_input) {
  const ModelFile* origin = session.options.origin;
  const PortDef* declared =
      origin == nullptr ? nullptr
                        : find_port(is_input ? origin->graph.inputs : origin->graph.outputs, name);
  if (declared != nullptr && !type.is_shaped_tensor() && declared->type.kind != Value::Kind::None &&
      declared->type.optional == type.optional) {
    return *declared;
  }
  if (type.dtype == DType::Undefined || type.kind == Value::Kind::Map) {
    fail<UnsupportedError>("the full type of '{}' is not known", name);
  }
  return session.declare(name, type, declared);
}

std::vector<PortDef> declare_inputs(Export& session, const ir::Graph& graph) {
  std::vector<PortDef> ports;
  for (const ir::Port& input : graph.inputs()) {
    const Name name = session.fresh(input.name.empty() ? "input" : input.name);
    ports.push_back(declare_port(session, name, graph.type(input.value), true));
  }
  return ports;
}

/// An output may be an input, or be listed twice, under the same name.
Names name_outputs(Export& session, const ir::Graph& graph, const Names& input_names) {
  std::map<std::pair<Name, ir::ValueId>, Name> known;
  for (std::size_t i = 0; i < input_names.size(); ++i) {
    known[{graph.inputs()[i].name, graph.inputs()[i].value}] = input_names[i];
  }
  Names names;
  for (const ir::Port& output : graph.outputs()) {
    Name& name = known[{output.name, output.value}];
    if (name.empty() || output.name.empty()) {
      name = session.fresh(output.name.empty() ? "output" : output.name);
    }
    names.push_back(name);
  }
  return names;
}

void add_size_inputs(GraphWriter& out, const ir::Graph& graph, std::vector<PortDef>& inputs) {
  for (const Dim& symbol : graph.captured_symbols()) {
    if (!out.session().resolve(symbol).is_constant()) {
      inputs.push_back({out.session().fresh(to_string(symbol)), {DType::Int64}});
      out.note_symbols(out.add("Reshape", {inputs.back().name, out.integers({1})}), {symbol});
    }
  }
}

ModelFile export_at(const ir::Graph& graph, const ExportOptions& options, int opset) {
  Export session{options, opset};
  session.model.opsets[""] = opset;
  GraphWriter out(session);
  std::vector<PortDef> inputs = declare_inputs(session, graph);
  const auto input_names =
      transformed<Names>(inputs, [&](const PortDef& input) { return input.name; });
  const Names output_names = name_outputs(session, graph, input_names);
  ValueNames values(out, graph, input_names, output_names);
  add_size_inputs(out, graph, inputs);

  const Names results = values.write_nodes();
  out.name_after({});
  std::vector<PortDef> outputs;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (find_port(outputs, output_names[i]) == nullptr) {
      out.publish(results[i], output_names[i]);
    }
    outputs.push_back(
        declare_port(session, output_names[i], graph.type(graph.outputs()[i].value), false));
  }
  session.model.graph = out.finish(std::move(inputs), std::move(outputs));
  if (options.origin != nullptr) {
    session.model.graph.name = options.origin->graph.name;
    session.model.metadata = options.origin->metadata;
  }
  return std::move(session.model);
}

}  // namespace

ModelFile export_graph(const ir::Graph& graph, const ExportOptions& options) {
  int opset = options.opset == 0 ? usual_export_opset : options.opset;
  if (opset < oldest_export_opset || opset > newest_export_opset) {
    fail<InputError>("expected an opset from {} to {}, found {}", oldest_export_opset,
                     newest_export_opset, opset);
  }
  while (true) {
    try {
      return export_at(graph, options, opset);
    } catch (const NeedsOpset& later) {
      opset = later.version;
    }
  }
}

std::optional<std::string> export_refusal(const ir::Graph& graph, ir::NodeId node,
                                          const ExportOptions& options) {
  const ir::Node& one = graph.node(node);
  ir::ValueIds inputs;
  for (const ir::ValueId value : one.inputs) {
    if (value != ir::ValueId::None && graph.constant(value) == nullptr &&
        !contains(inputs, value)) {
      inputs.push_back(value);
    }
  }
  try {
    export_graph(ir::extract(graph, {node}, inputs, one.outputs), options);
    return std::nullopt;
  } catch (const UnsupportedError& error) {
    const std::string message = error.what();
    const std::string context = describe(one) + ": ";
    const std::size_t last = message.rfind(context);
    return last == std::string::npos ? message : message.substr(last + context.size());
  }
}

}  // namespace offramp::onnx
