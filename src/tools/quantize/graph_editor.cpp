#include "tools/quantize/graph_editor.hpp"

#include <algorithm>

#include "support/format.hpp"

namespace offramp::quantizer {
namespace {

void collect_names(const onnx::GraphDef& graph, NameSet& names) {
  for (const onnx::PortDef& input : graph.inputs) {
    names.insert(input.name);
  }
  for (const onnx::Initializer& initializer : graph.initializers) {
    names.insert(initializer.name);
  }
  for (const onnx::NodeDef& node : graph.nodes) {
    names.insert(node.name);
    names.insert(node.outputs.begin(), node.outputs.end());
    for (const onnx::Attribute& attribute : node.attributes) {
      if (attribute.graph) {
        collect_names(*attribute.graph, names);
      }
    }
  }
}

void rename_in(std::vector<onnx::NodeDef>& nodes, Name from, Name to) {
  for (onnx::NodeDef& node : nodes) {
    std::ranges::replace(node.inputs, from, to);
    std::ranges::replace(node.outputs, from, to);
    for (onnx::Attribute& attribute : node.attributes) {
      if (attribute.graph) {
        auto nested = std::make_shared<onnx::GraphDef>(*attribute.graph);
        rename_in(nested->nodes, from, to);
        attribute.graph = std::move(nested);
      }
    }
  }
}

}  // namespace

GraphEditor::GraphEditor(const onnx::ModelFile& model) : model_(model) {
  collect_names(model_.graph, taken_);
  model_.graph.nodes.clear();
}

Name GraphEditor::fresh(Name base, Name suffix) {
  std::string name = fmt::format("{}_{}", base, suffix);
  for (int number = 2; taken_.contains(name); ++number) {
    name = fmt::format("{}_{}_{}", base, suffix, number);
  }
  return *taken_.insert(model_.keep(std::move(name))).first;
}

Name GraphEditor::add_constant(Name name, Tensor tensor) {
  model_.graph.initializers.push_back({name, std::move(tensor)});
  return name;
}

Name GraphEditor::add(onnx::NodeDef node) {
  const onnx::Names& outputs = model_.graph.nodes.emplace_back(std::move(node)).outputs;
  return outputs.empty() ? Name() : outputs.front();
}

Name GraphEditor::add(Name op, onnx::Names inputs, onnx::Names outputs,
                      std::vector<onnx::Attribute> attributes) {
  return add({{}, op, {}, {}, std::move(inputs), std::move(outputs), std::move(attributes), {}});
}

void GraphEditor::rename(Name from, Name to) {
  rename_in(model_.graph.nodes, from, to);
}

std::shared_ptr<const onnx::ModelFile> GraphEditor::finish() && {
  onnx::ModelFile model = *make_loadable(std::move(model_));
  NameSet read;
  for (const onnx::NodeDef& node : model.graph.nodes) {
    read.insert(node.reads.begin(), node.reads.end());
  }
  for (const onnx::PortDef& output : model.graph.outputs) {
    read.insert(output.name);
  }
  // Old files list their constants among the inputs too.
  std::erase_if(model.graph.inputs, [&](const onnx::PortDef& input) {
    return !read.contains(input.name) &&
           std::ranges::count(model.graph.initializers, input.name, &onnx::Initializer::name) > 0;
  });
  std::erase_if(model.graph.initializers,
                [&](const onnx::Initializer& constant) { return !read.contains(constant.name); });
  return std::make_shared<const onnx::ModelFile>(std::move(model));
}

}  // namespace offramp::quantizer
