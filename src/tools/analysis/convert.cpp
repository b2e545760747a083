#include "tools/analysis/convert.hpp"

#include "api/source.hpp"
#include "formats/onnx/write/export.hpp"
#include "formats/onnx/write/write.hpp"
#include "support/ranges.hpp"

namespace offramp::analysis {

onnx::ModelFile convert_to_onnx(const formats::Document& document, const Options& options,
                                const passes::Settings& settings) {
  constexpr std::string_view past = "past_";
  formats::ImportOptions importing = import_options(document, options);
  const std::vector<std::string> outputs =
      options.outputs.empty()
          ? transformed<std::vector<std::string>>(document.outputs(), &formats::DeclaredPort::name)
          : options.outputs;
  for (const formats::DeclaredPort& input : document.inputs()) {
    if (input.has_default && input.name.starts_with(past) &&
        contains(outputs, "present_" + input.name.substr(past.size()))) {
      importing.departures.overridden.insert(input.name);
    }
  }
  ir::Graph graph = document.import(importing);
  passes::simplify(graph, settings);
  onnx::ModelFile model = onnx::export_graph(graph);
  for (const auto& [key, value] : document.metadata()) {
    model.metadata.emplace_back(model.keep(key), model.keep(value));
  }
  return model;
}

std::string encode_as_onnx(const formats::Document& document) {
  try {
    return onnx::to_bytes(convert_to_onnx(document, {}, {.disabled = passes::pass_names()}));
  } catch (const UnsupportedError&) {
    return {};
  }
}

}  // namespace offramp::analysis
