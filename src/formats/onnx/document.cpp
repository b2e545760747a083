#include "formats/onnx/document.hpp"

#include <algorithm>

#include "formats/onnx/excerpt.hpp"
#include "formats/onnx/graph_reader.hpp"
#include "formats/onnx/model_tensors.hpp"
#include "formats/openvino_ir.hpp"
#include "support/ranges.hpp"
#include "tensor/buffer.hpp"

namespace offramp::onnx {

namespace {

void collect_node_names(const GraphDef& graph, std::set<Name>& names) {
  for (const NodeDef& node : graph.nodes) {
    names.insert({node.label(), node.op_type});
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph) {
        collect_node_names(*attribute.graph, names);
      }
    }
  }
}

std::int64_t embedded_bytes(const NodeDef& node) {
  std::size_t bytes = 0;
  for (const Attribute& attribute : node.attributes) {
    for_each_tensor(attribute, [&](const Tensor& tensor) { bytes += tensor.byte_size(); });
  }
  return static_cast<std::int64_t>(bytes);
}

/// Calls `visit(name, tensor, is_embedded)`, with tensors as constant as the graph is.
template <class Definition, class Visit>
void for_each_weight(Definition& graph, const Visit& visit) {
  for (auto& initializer : graph.initializers) {
    visit(initializer.name, initializer.tensor, false);
  }
  for (auto& node : graph.nodes) {
    if (node.op_type == "Constant" && node.domain.empty() && node.outputs.size() == 1 &&
        node.attributes.size() == 1 && node.attributes[0].tensor.dtype() != DType::Undefined) {
      visit(node.outputs[0], node.attributes[0].tensor, true);
    }
  }
}

class OnnxDocument final : public formats::Document {
 public:
  explicit OnnxDocument(FilePtr file) : file_(std::move(file)) {}

  std::vector<formats::DeclaredPort> inputs() const override { return declared_inputs(*file_); }
  std::vector<formats::DeclaredPort> outputs() const override { return declared_outputs(*file_); }

  std::map<std::string, std::string> metadata() const override {
    return {file_->metadata.begin(), file_->metadata.end()};
  }

  ir::Graph import(const formats::ImportOptions& options) const override {
    return import_model(file_, options);
  }

  std::vector<formats::SourceNode> nodes() const override {
    return transformed<std::vector<formats::SourceNode>>(file_->graph.nodes, [](const NodeDef& it) {
      return formats::SourceNode{it.label(), it.op_type, it.reads, it.outputs, embedded_bytes(it)};
    });
  }

  std::set<Name> node_names() const override {
    std::set<Name> names;
    collect_node_names(file_->graph, names);
    for (const auto& [id, function] : file_->functions) {
      collect_node_names(function.body, names);
    }
    return names;
  }

  std::vector<formats::Weight> weights() const override {
    std::vector<formats::Weight> weights;
    for_each_weight(file_->graph, [&](Name name, const Tensor& tensor, bool is_embedded) {
      weights.push_back({name, &tensor, is_embedded});
    });
    return weights;
  }

  formats::DocumentPtr with_weights(const Replacements& replacements) const override {
    auto changed = std::make_shared<ModelFile>(*file_);
    for_each_weight(changed->graph, [&](Name name, Tensor& tensor, bool /*is_embedded*/) {
      if (const auto found = replacements.find(name); found != replacements.end()) {
        tensor = found->second;
      }
    });
    return as_document(std::move(changed));
  }

  void for_each_tensor(const TensorVisitor& visit) const override {
    onnx::for_each_tensor(*file_, visit);
  }

  std::optional<formats::Excerpt> excerpt(const std::string& output, int depth,
                                          const NamedValues& values) const override {
    return take_excerpt(*file_, output, depth, values);
  }

 private:
  FilePtr file_;
};

}  // namespace

FilePtr read_source(const ModelSource& source, const Limits& limits) {
  if (formats::is_openvino_ir(source)) {
    formats::refuse_to_look_into_openvino_ir();
  }
  if (const auto* path = std::get_if<std::filesystem::path>(&source.content)) {
    return read_model(*path, limits);
  }
  if (const auto* bytes = std::get_if<std::span<const std::byte>>(&source.content)) {
    std::shared_ptr<Buffer> copy = host_memory().allocate(bytes->size());
    std::copy(bytes->begin(), bytes->end(), static_cast<std::byte*>(copy->address()));
    return parse_model(std::move(copy), limits);
  }
  return GraphReader::read(*std::get<const Graph*>(source.content));
}

formats::DocumentPtr as_document(FilePtr file) {
  return std::make_shared<const OnnxDocument>(std::move(file));
}

}  // namespace offramp::onnx
