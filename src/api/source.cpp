#include "api/source.hpp"

#include <algorithm>
#include <set>

#include "api/foreign_model.hpp"
#include "api/graph_reader.hpp"
#include "formats/onnx/model.hpp"
#include "support/fail.hpp"
#include "tensor/buffer.hpp"

namespace offramp {
namespace {

void collect_node_names(const onnx::GraphDef& graph, std::set<onnx::Name>& names) {
  for (const onnx::NodeDef& node : graph.nodes) {
    names.insert({node.label(), node.op_type});
    for (const onnx::Attribute& attribute : node.attributes) {
      if (attribute.graph) {
        collect_node_names(*attribute.graph, names);
      }
    }
  }
}

void check_node_names(const onnx::ModelFile& file, const std::vector<std::string>& given,
                      std::string_view option) {
  if (given.empty()) {
    return;
  }
  std::set<onnx::Name> names;
  collect_node_names(file.graph, names);
  for (const auto& [id, function] : file.functions) {
    collect_node_names(function.body, names);
  }
  for (const std::string& name : given) {
    if (!names.contains(name)) {
      fail<InputError>("{}: the model has no node or op type named '{}'", option, name);
    }
  }
}

void check_custom_ops(const std::vector<CustomOp>& ops) {
  std::set<std::string_view> names;
  for (const CustomOp& op : ops) {
    if (op.name.empty() || !op.infer || !op.run) {
      fail<InputError>("the custom op '{}' needs a name, a shape rule and a function", op.name);
    }
    if (!names.insert(op.name).second) {
      fail<InputError>("there are two custom ops named '{}'", op.name);
    }
  }
}

}  // namespace

FilePtr read_source(const ModelSource& source, const Limits& limits) {
  if (is_openvino_ir(source)) {
    throw UnsupportedError("a model in OpenVINO's format can be run, but not looked into");
  }
  if (const auto* path = std::get_if<std::filesystem::path>(&source.content)) {
    return onnx::read_model(*path, limits);
  }
  if (const auto* bytes = std::get_if<std::span<const std::byte>>(&source.content)) {
    std::shared_ptr<Buffer> copy = host_memory().allocate(bytes->size());
    std::copy(bytes->begin(), bytes->end(), static_cast<std::byte*>(copy->address()));
    return onnx::parse_model(std::move(copy), limits);
  }
  return GraphReader::read(*std::get<const Graph*>(source.content));
}

std::string describe(const ModelSource& source) {
  if (const auto* path = std::get_if<std::filesystem::path>(&source.content)) {
    return path->string();
  }
  return std::holds_alternative<const Graph*>(source.content) ? "the graph"
                                                              : "the model given as bytes";
}

onnx::ImportOptions import_options(const onnx::ModelFile& file, const Options& options) {
  check_custom_ops(options.custom_ops);
  check_node_names(file, options.keep_fp32, "keep_fp32");
  check_node_names(file, options.keep_on_cpu, "keep_on_cpu");
  return {.outputs = options.outputs,
          .shapes = options.shapes,
          .limits = options.limits,
          .preprocess = options.preprocess,
          .custom_ops = options.custom_ops};
}

}  // namespace offramp
