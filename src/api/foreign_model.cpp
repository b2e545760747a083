#include "api/foreign_model.hpp"

#include <algorithm>

#include "api/backends.hpp"
#include "api/environment.hpp"
#include "formats/onnx/model.hpp"
#include "support/fail.hpp"

namespace offramp {
namespace {

ir::Graph with_outputs(const ir::Graph& graph, const std::vector<std::string>& names) {
  ir::ValueIds inputs;
  for (const ir::Port& input : graph.inputs()) {
    inputs.push_back(input.value);
  }
  ir::ValueIds outputs;
  ir::Graph named = graph;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(graph.outputs(), name, &ir::Port::name);
    if (found == graph.outputs().end()) {
      fail<InputError>("the model has no output named '{}'", name);
    }
    named.set_name(outputs.emplace_back(found->value), name);
  }
  return extract(named, named.nodes(), inputs, outputs);
}

FilePtr declare_ports(const ir::Graph& graph) {
  const auto file = std::make_shared<onnx::ModelFile>();
  for (const ir::Port& input : graph.inputs()) {
    file->graph.inputs.push_back({file->keep(input.name)});
  }
  for (const ir::Port& output : graph.outputs()) {
    file->graph.outputs.push_back({file->keep(output.name)});
  }
  return file;
}

}  // namespace

bool is_openvino_ir(const ModelSource& source) {
  const auto* path = std::get_if<std::filesystem::path>(&source.content);
  return path != nullptr && path->extension() == ".xml";
}

ForeignModel read_openvino_ir(const ModelSource& source, Options options) {
  if (options.devices == std::vector<std::string>{"auto"}) {
    options.devices = {"openvino"};
  }
  const std::string first = options.devices.empty() ? "" : options.devices.front();
  if (first.substr(0, first.find(':')) != "openvino") {
    fail<UnsupportedError>(
        "a model in OpenVINO's format needs openvino as its first device, not '{}'", first);
  }
  if (!options.preprocess.empty()) {
    throw UnsupportedError("preprocessing can be added only to ONNX models");
  }
  // No other device can take over, so a failure must show as what it is.
  options.devices = {first};
  options.fallback = Fallback::Forbid;
  options.optimize = false;
  ForeignModel model{make_environment(options), {}, {}};
  model.graph =
      find_backend("openvino")
          .read_own_format(*model.environment->devices.front(),
                           std::get<std::filesystem::path>(source.content), options.shapes);
  if (!options.outputs.empty()) {
    model.graph = with_outputs(model.graph, options.outputs);
  }
  model.ports = declare_ports(model.graph);
  return model;
}

}  // namespace offramp
