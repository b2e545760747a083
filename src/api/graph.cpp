#include "offramp/graph.hpp"

#include <algorithm>

#include "api/signature.hpp"
#include "api/source.hpp"
#include "formats/onnx/document.hpp"
#include "formats/onnx/graph_reader.hpp"
#include "formats/onnx/write/write.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp {

void Graph::check_new(const std::string& name) const {
  if (name.empty() || defined_.contains(name)) {
    fail<InputError>("expected a new name for a value, found '{}'", name);
  }
}

void Graph::check_defined(const std::string& name) const {
  if (!defined_.contains(name)) {
    fail<InputError>("the graph has no value named '{}'", name);
  }
}

std::string Graph::add_input(const std::string& name, DType dtype, std::vector<Dimension> shape) {
  check_new(name);
  const auto is_negative = [](const Dimension& size) {
    return std::holds_alternative<std::int64_t>(size) && std::get<std::int64_t>(size) < 0;
  };
  if (bit_width(dtype) == 0 || std::ranges::any_of(shape, is_negative)) {
    fail<InputError>("input '{}' needs an element type, and a size or a name for each axis", name);
  }
  inputs_.push_back({name, {dtype, std::move(shape)}});
  return *defined_.insert(name).first;
}

std::string Graph::add_constant(const std::string& name, const Tensor& tensor) {
  check_new(name);
  if (tensor.dtype() == DType::Undefined) {
    fail<InputError>("constant '{}': expected a tensor, found none", name);
  }
  constants_.emplace_back(name, tensor.clone());
  return *defined_.insert(name).first;
}

std::string Graph::add_node(const std::string& op, std::vector<std::string> inputs,
                            std::vector<std::string> outputs, Attributes attributes,
                            std::string name) {
  if (outputs.empty()) {
    fail<InputError>("a {} node needs at least one output", op);
  }
  for (const std::string& input : inputs) {
    if (!input.empty()) {
      check_defined(input);
    }
  }
  std::set<std::string> made;
  for (const std::string& output : outputs) {
    if (!output.empty()) {
      check_new(output);
      if (!made.insert(output).second) {
        fail<InputError>("a {} node names its output '{}' twice", op, output);
      }
    }
  }
  for (auto& [key, value] : attributes) {
    if (auto* tensor = std::get_if<Tensor>(&value)) {
      *tensor = tensor->clone();
    }
  }
  defined_.merge(made);
  nodes_.push_back(
      {op, std::move(name), std::move(inputs), std::move(outputs), std::move(attributes)});
  return nodes_.back().outputs.front();
}

void Graph::add_output(const std::string& name) {
  check_defined(name);
  if (contains(outputs_, name)) {
    fail<InputError>("'{}' is an output already", name);
  }
  outputs_.push_back(name);
}

void Graph::save(const std::filesystem::path& path, const std::vector<CustomOp>& custom_ops) const {
  std::shared_ptr<onnx::ModelFile> file;
  try {
    file = GraphReader::read(*this);
    const formats::DocumentPtr document = onnx::as_document(file);
    const ir::Graph typed = document->import(import_options(*document, {.custom_ops = custom_ops}));
    file->graph.outputs.clear();
    for (const ValueInfo& info : describe_ports(typed, typed.outputs(), {})) {
      onnx::PortDef port = declare_port(
          *file, info.name, {info.dtype, info.shape.value_or(std::vector<Dimension>())});
      port.type.ranked = info.shape.has_value();
      port.type.kind = info.kind;
      port.type.optional = info.optional;
      file->graph.outputs.push_back(std::move(port));
    }
  } catch (...) {
    rethrow_with_context(describe(ModelSource(*this)));
  }
  onnx::write_model(*file, path);
}

}  // namespace offramp
