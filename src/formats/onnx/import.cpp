#include "formats/onnx/import.hpp"

#include <algorithm>
#include <unordered_set>

#include "formats/onnx/scope.hpp"
#include "formats/onnx/survey.hpp"
#include "ir/preprocess.hpp"
#include "support/fail.hpp"

namespace offramp::onnx {
namespace {

/// A loop's body usually settles in two translations, so this allows for eight nested loops that
/// all carry growing values, and more in a small model.
constexpr std::int64_t translations_per_node = 256;
constexpr std::int64_t spare_translations = 50'000;

using NameSet = std::unordered_set<Name>;
/// What each named size stands for.
using NamedSizes = std::map<Name, Dim>;

NameSet initializer_names(const GraphDef& graph) {
  NameSet names;
  for (const Initializer& initializer : graph.initializers) {
    names.insert(initializer.name);
  }
  return names;
}

ir::Type declared_type(const PortDef& port, NamedSizes& named) {
  ir::Type type = port.type;
  for (int axis = 0; axis < type.rank(); ++axis) {
    const Name name = port.axis_names[axis];
    if (!name.empty() && !type.shape[axis].is_constant()) {
      type.shape[axis] = named.emplace(name, Dim::size_symbol(std::string(name))).first->second;
    }
  }
  return type;
}

std::vector<formats::DeclaredPort> declare(const std::vector<PortDef>& ports,
                                           const NameSet& defaults) {
  NamedSizes named;
  std::vector<formats::DeclaredPort> declared;
  declared.reserve(ports.size());
  for (const PortDef& port : ports) {
    declared.push_back(
        {std::string(port.name), declared_type(port, named), defaults.contains(port.name)});
  }
  return declared;
}

/// The port for any named value. Its name points into the file, so it may outlive the options.
PortDef output_named(const GraphDef& graph, Name name) {
  for (const auto* ports : {&graph.outputs, &graph.inputs}) {
    if (const PortDef* port = find_port(*ports, name)) {
      return *port;
    }
  }
  for (const NodeDef& node : graph.nodes) {
    const auto found = std::ranges::find(node.outputs, name);
    if (found != node.outputs.end() && !name.empty()) {
      return {*found};
    }
  }
  const NameSet initializers = initializer_names(graph);
  if (!initializers.contains(name)) {
    fail<InputError>("the model has no value named '{}'", name);
  }
  return {*initializers.find(name)};
}

/// Pinning a named size pins it in every input that is not given a shape of its own.
void pin_shape(const GraphDef& graph, Name name, const Shape& shape, NamedSizes& named) {
  const PortDef* port = find_port(graph.inputs, name);
  if (port == nullptr) {
    fail<InputError>("a shape is given for '{}', but the model has no such input", name);
  }
  const ir::Type& type = port->type;
  bool fits = type.kind == Value::Kind::Tensor &&
              (type.rank() == 0 || type.rank() == shape.size()) &&
              std::ranges::none_of(shape, [](std::int64_t size) { return size < 0; });
  for (int axis = 0; fits && axis < type.rank(); ++axis) {
    if (type.shape[axis].is_constant()) {
      fits = type.shape[axis] == shape[axis];
    } else if (!port->axis_names[axis].empty()) {
      named.emplace(port->axis_names[axis], shape[axis]);
    }
  }
  if (!fits) {
    fail<InputError>("input '{}': expected {}, but the shape {} is given", name,
                     declared_type(*port, named), bracketed(shape));
  }
}

NameSet names_read(const NodeDefs& nodes, const std::vector<PortDef>& outputs) {
  NameSet names;
  for (const NodeDef* node : nodes) {
    names.insert(node->reads.begin(), node->reads.end());
  }
  for (const PortDef& output : outputs) {
    names.insert(output.name);
  }
  return names;
}

void add_inputs(Scope& scope, const GraphDef& definition, const formats::ImportOptions& options,
                const NameSet& read) {
  NamedSizes named;
  std::map<std::string, Shape> shapes = options.shapes;
  for (const auto& [name, steps] : options.preprocess) {
    const PortDef* port = find_port(definition.inputs, name);
    if (port == nullptr) {
      fail<InputError>("preprocessing is given for '{}', but the model has no such input", name);
    }
    if (shapes.contains(name)) {
      shapes[name] = ir::in_model_order(shapes[name], port->type.shape, steps);
    }
  }
  for (const auto& [name, shape] : shapes) {
    pin_shape(definition, name, shape, named);
  }
  NameSet defaults = initializer_names(definition);
  for (const std::string& name : options.departures.overridden) {
    defaults.erase(name);
  }
  for (const PortDef& port : definition.inputs) {
    if (defaults.contains(port.name) || (!options.outputs.empty() && !read.contains(port.name))) {
      continue;
    }
    const std::string name(port.name);
    ir::Type type = declared_type(port, named);
    for (int axis = 0; axis < type.rank(); ++axis) {
      const std::string label(port.axis_names[axis]);
      if (!type.shape[axis].is_constant() && options.departures.separate_axes.contains(label)) {
        type.shape[axis] = Dim::size_symbol(label);
      }
    }
    const auto rank = options.departures.ranks.find(name);
    while (rank != options.departures.ranks.end() && type.rank() < rank->second) {
      type.shape.push_back(Dim::size_symbol(fmt::format("{}[{}]", name, type.rank())));
    }
    if (const auto pinned = shapes.find(name); pinned != shapes.end()) {
      type.shape = to_dims(pinned->second);
      type.ranked = true;
    }
    const auto steps = options.preprocess.find(name);
    scope.bind(port.name,
               steps == options.preprocess.end()
                   ? scope.graph().add_input(name, std::move(type))
                   : ir::add_preprocessed_input(scope.graph(), name, type, steps->second));
  }
}

}  // namespace

std::vector<formats::DeclaredPort> declared_inputs(const ModelFile& model) {
  return declare(model.graph.inputs, initializer_names(model.graph));
}

std::vector<formats::DeclaredPort> declared_outputs(const ModelFile& model) {
  return declare(model.graph.outputs, {});
}

ir::Graph import_model(const std::shared_ptr<const ModelFile>& model,
                       const formats::ImportOptions& options) {
  const GraphDef& definition = model->graph;
  std::vector<PortDef> outputs =
      options.outputs.empty() ? definition.outputs : std::vector<PortDef>();
  for (const std::string& name : options.outputs) {
    outputs.push_back(output_named(definition, name));
  }
  const NodeDefs nodes = needed_nodes(definition, outputs);
  const std::int64_t node_count = survey(*model, nodes, options);

  ir::Graph graph;
  Session session{model, options.limits, (node_count * translations_per_node) + spare_translations};
  session.custom_ops = std::make_shared<const std::vector<CustomOp>>(options.custom_ops);
  session.random_series = options.random_series;
  Scope scope(graph, session, std::make_shared<Frame>(Frame{&model->opsets}), 0);
  if (options.observer) {
    scope.set_observer(
        [&](const NodeDef& node, ir::NodeId first_added, const ir::ValueIds& results) {
          options.observer(&node - definition.nodes.data(), graph, first_added, results);
        });
  }
  add_inputs(scope, definition, options, names_read(nodes, outputs));
  scope.bind_initializers(definition);
  const ir::ValueIds results = scope.translate(nodes, outputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    graph.add_output(std::string(outputs[i].name), results[i]);
  }
  graph.compact();
  return graph;
}

}  // namespace offramp::onnx
