#include <algorithm>
#include <unordered_set>

#include "api/environment.hpp"
#include "api/source.hpp"
#include "formats/onnx/document.hpp"
#include "formats/onnx/scope.hpp"
#include "formats/onnx/write/export.hpp"
#include "formats/onnx/write/write.hpp"
#include "formats/open.hpp"
#include "formats/overwriting.hpp"
#include "ir/ops/recurrent.hpp"
#include "offramp/tools.hpp"
#include "support/fail.hpp"
#include "support/log.hpp"
#include "tools/analysis/convert.hpp"

namespace offramp {
namespace {

/// The ports of the imported graph as the file declares them, with the shapes that are now fixed.
std::vector<onnx::PortDef> ports_as_declared(const onnx::GraphDef& file, const ir::Graph& graph,
                                             const std::vector<ir::Port>& ports,
                                             onnx::ModelFile& model) {
  std::vector<onnx::PortDef> written;
  for (const ir::Port& port : ports) {
    const ir::Type& type = graph.type(port.value);
    onnx::PortDef& one = written.emplace_back(model.keep(port.name), type);
    if (type.is_shaped_tensor() && constants_of(type.shape)) {
      continue;
    }
    for (const auto* side : {&file.outputs, &file.inputs}) {
      const auto found = std::ranges::find(*side, one.name, &onnx::PortDef::name);
      if (found != side->end() && found->type.kind != Value::Kind::None) {
        one = *found;
      }
    }
    if (one.encoded_type.empty() && one.type.dtype == DType::Undefined) {
      fail<UnsupportedError>("ONNX needs the type of the output '{}', which only a run reveals",
                             port.name);
    }
  }
  return written;
}

/// The file's own nodes, as far as the outputs of `imported` need them.
onnx::ModelFile unsimplified(const onnx::ModelFile& file, const ir::Graph& imported) {
  onnx::ModelFile model{file.bytes, {}, file.opsets, file.functions, file.metadata};
  onnx::GraphDef& graph = model.graph;
  graph.name = file.graph.name;
  graph.inputs = ports_as_declared(file.graph, imported, imported.inputs(), model);
  graph.outputs = ports_as_declared(file.graph, imported, imported.outputs(), model);
  std::unordered_set<onnx::Name> read;
  for (const onnx::PortDef& output : graph.outputs) {
    read.insert(output.name);
  }
  for (const onnx::NodeDef* node : onnx::needed_nodes(file.graph, graph.outputs)) {
    graph.nodes.push_back(*node);
    read.insert(node->reads.begin(), node->reads.end());
  }
  for (const onnx::Initializer& weight : file.graph.initializers) {
    if (read.contains(weight.name)) {
      graph.initializers.push_back(weight);
    }
  }
  return model;
}

onnx::ModelFile optimized(const onnx::FilePtr& file, const Options& options,
                          const passes::Settings& settings, const std::string& label) {
  const ir::Graph imported =
      onnx::import_model(file, import_options(*onnx::as_document(file), options));
  ir::Graph graph = imported;
  passes::simplify(graph, settings);
  try {
    return onnx::export_graph(graph, {.origin = file.get()});
  } catch (const UnsupportedError& reason) {
    if (!options.preprocess.empty()) {
      fail<UnsupportedError>("preprocessing cannot be built into this model: {}", reason.what());
    }
    onnx::ModelFile model = unsimplified(*file, imported);
    log(LogLevel::Warning,
        fmt::format("{} is written with its own nodes, not simplified: {}", label, reason.what()));
    return model;
  }
}

}  // namespace

void optimize(const ModelSource& source, const std::filesystem::path& output,
              const Options& options) {
  passes::Settings settings = pass_settings(options);
  settings.keeps_layer = [](const ir::Graph& graph, ir::NodeId id) {
    const auto* layer = graph.node(id).op.as<ir::Recurrent>();
    return graph.type(graph.node(id).output()).dtype == DType::Float32 &&
           (layer == nullptr || !layer->rounds_state);
  };
  // The result may take the place of an ONNX model, of which it is another form.
  refuse_to_overwrite_weights(output, source);
  formats::DocumentPtr foreign;
  onnx::FilePtr file;
  onnx::ModelFile model;
  try {
    foreign = formats::open_unless_onnx(source, options);
    if (foreign) {
      refuse_to_overwrite_model(output, source);
      model = analysis::convert_to_onnx(*foreign, options, settings);
    } else {
      file = onnx::read_source(source, options.limits);
      model = optimized(file, options, settings, describe(source));
    }
  } catch (...) {
    rethrow_with_context(describe(source));
  }
  onnx::write_model(model, output);
}

}  // namespace offramp
