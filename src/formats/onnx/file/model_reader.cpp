// Reads the structure of a model: graphs, nodes, attributes and functions.

#include <algorithm>

#include "formats/onnx/file/foreign_formats.hpp"
#include "formats/onnx/file/node_order.hpp"
#include "formats/onnx/file/origin.hpp"
#include "formats/onnx/file/port_reader.hpp"
#include "formats/onnx/file/tensor_reader.hpp"
#include "formats/onnx/import.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp::onnx {
namespace {

enum class ModelField : std::uint32_t { Graph = 7, Opset = 8, Metadata = 14, Function = 25 };
enum class OpsetField : std::uint32_t { Domain = 1, Version = 2 };
enum class GraphField : std::uint32_t {
  Node = 1,
  Name = 2,
  Initializer = 5,
  Input = 11,
  Output = 12,
  SparseInitializer = 15,
};
enum class NodeField : std::uint32_t {
  Input = 1,
  Output = 2,
  Name = 3,
  OpType = 4,
  Attribute = 5,
  Domain = 7,
  Overload = 8,
};
enum class AttributeField : std::uint32_t {
  Name = 1,
  Float = 2,
  Int = 3,
  String = 4,
  Tensor = 5,
  Graph = 6,
  Floats = 7,
  Ints = 8,
  Strings = 9,
  Type = 14,
  Kind = 20,
  Reference = 21,
  SparseTensor = 22,
};
enum class FunctionField : std::uint32_t {
  Name = 1,
  Input = 4,
  Output = 5,
  Parameter = 6,
  Node = 7,
  Opset = 9,
  Domain = 10,
  Default = 11,
  Overload = 13,
};

Name read_domain(Message& message) {
  const Name domain = message.bytes();
  return domain == "ai.onnx" ? Name() : domain;
}

void read_opset(Message message, Opsets& opsets) {
  Name domain;
  std::int64_t version = 0;
  while (message.next()) {
    switch (message.field<OpsetField>()) {
      case OpsetField::Domain: domain = read_domain(message); break;
      case OpsetField::Version: version = message.integer(); break;
    }
  }
  opsets[domain] = std::max(opsets[domain], version);
}

std::pair<Name, Name> read_entry(Message message) {
  std::pair<Name, Name> entry;
  while (message.next()) {
    switch (message.field<EntryField>()) {
      case EntryField::Key: entry.first = message.bytes(); break;
      case EntryField::Value: entry.second = message.bytes(); break;
    }
  }
  return entry;
}

void refuse_captures(const GraphDef& graph) {
  if (graph.captures.empty()) {
    return;
  }
  const Name missing = graph.captures.front();
  for (const NodeDef& node : graph.nodes) {
    if (contains(node.reads, missing)) {
      fail<ModelError>("node '{}' ({}) reads '{}', which nothing defines", node.label(),
                       node.op_type, missing);
    }
  }
  fail<ModelError>("nothing defines the output '{}'", missing);
}

class ModelReader {
 public:
  ModelReader(Origin& origin, const Limits& limits)
      : tensors_(origin, limits.max_allocation), max_nesting_(limits.max_nesting) {
    model_.bytes = origin.bytes();
  }

  ModelFile read(Message message) && {
    bool has_graph = false;
    while (message.next()) {
      switch (message.field<ModelField>()) {
        case ModelField::Graph:
          model_.graph = read_graph(message.message(), 0);
          has_graph = true;
          break;
        case ModelField::Opset: read_opset(message.message(), model_.opsets); break;
        case ModelField::Metadata: model_.metadata.push_back(read_entry(message.message())); break;
        case ModelField::Function: read_function(message.message()); break;
      }
    }
    if (!has_graph) {
      fail<ModelError>("the file holds no graph; it is truncated or not an ONNX model");
    }
    refuse_captures(model_.graph);
    return std::move(model_);
  }

 private:
  GraphDef read_graph(Message message, int depth) {
    if (depth > max_nesting_) {
      fail<ModelError>("graphs nest more than {} deep; max_nesting sets the limit", max_nesting_);
    }
    GraphDef graph;
    while (message.next()) {
      switch (message.field<GraphField>()) {
        case GraphField::Node: graph.nodes.push_back(read_node(message.message(), depth)); break;
        case GraphField::Name: graph.name = message.bytes(); break;
        case GraphField::Input: graph.inputs.push_back(read_port(message.message())); break;
        case GraphField::Output: graph.outputs.push_back(read_port(message.message())); break;
        case GraphField::Initializer:
          graph.initializers.push_back(tensors_.read(message.message()));
          break;
        case GraphField::SparseInitializer:
          graph.initializers.push_back(tensors_.read_sparse(message.message()));
          break;
      }
    }
    order_nodes(graph);
    return graph;
  }

  NodeDef read_node(Message message, int depth) {
    NodeDef node;
    while (message.next()) {
      switch (message.field<NodeField>()) {
        case NodeField::Input: node.inputs.push_back(message.bytes()); break;
        case NodeField::Output: node.outputs.push_back(message.bytes()); break;
        case NodeField::Name: node.name = message.bytes(); break;
        case NodeField::OpType: node.op_type = message.bytes(); break;
        case NodeField::Domain: node.domain = read_domain(message); break;
        case NodeField::Overload: node.overload = message.bytes(); break;
        case NodeField::Attribute:
          node.attributes.push_back(read_attribute(message.message(), depth));
          break;
      }
    }
    return node;
  }

  Attribute read_attribute(Message message, int depth) {
    Attribute attribute;
    while (message.next()) {
      switch (message.field<AttributeField>()) {
        case AttributeField::Name: attribute.name = message.bytes(); break;
        case AttributeField::Kind:
          attribute.kind = static_cast<Attribute::Kind>(message.integer());
          break;
        case AttributeField::Reference: attribute.reference = message.bytes(); break;
        case AttributeField::Float:
        case AttributeField::Floats: message.append_floats(attribute.reals); break;
        case AttributeField::Int:
        case AttributeField::Ints: message.append_integers(attribute.integers); break;
        case AttributeField::String:
        case AttributeField::Strings: attribute.texts.push_back(message.bytes()); break;
        case AttributeField::Tensor:
          attribute.tensor = tensors_.read(message.message()).tensor;
          break;
        case AttributeField::SparseTensor:
          attribute.tensor = tensors_.read_sparse(message.message()).tensor;
          break;
        case AttributeField::Graph:
          attribute.graph = std::make_shared<GraphDef>(read_graph(message.message(), depth + 1));
          break;
        case AttributeField::Type:
          attribute.type = std::make_shared<PortDef>(read_type(message.message()));
          break;
      }
    }
    return attribute;
  }

  void read_function(Message message) {
    FunctionId id;
    auto& [domain, name, overload] = id;
    FunctionDef function;
    GraphDef& body = function.body;
    while (message.next()) {
      switch (message.field<FunctionField>()) {
        case FunctionField::Name: name = message.bytes(); break;
        case FunctionField::Domain: domain = read_domain(message); break;
        case FunctionField::Overload: overload = message.bytes(); break;
        case FunctionField::Input: body.inputs.push_back({message.bytes()}); break;
        case FunctionField::Output: body.outputs.push_back({message.bytes()}); break;
        case FunctionField::Node: body.nodes.push_back(read_node(message.message(), 0)); break;
        case FunctionField::Parameter: function.parameters.push_back(message.bytes()); break;
        case FunctionField::Opset: read_opset(message.message(), function.opsets); break;
        case FunctionField::Default:
          function.defaults.push_back(read_attribute(message.message(), 0));
          break;
      }
    }
    order_nodes(body);
    refuse_captures(body);
    model_.functions[id] = std::move(function);
  }

  ModelFile model_;
  TensorReader tensors_;
  int max_nesting_;
};

std::shared_ptr<const ModelFile> parse(Origin origin, const Limits& limits) {
  std::shared_ptr<const ModelFile> model;
  try {
    model = std::make_shared<ModelFile>(ModelReader(origin, limits).read(origin.message()));
  } catch (...) {
    origin.require_unchanged();
    refuse_foreign_format(origin.head());
    rethrow_wire_error();
  }
  origin.require_unchanged();
  return model;
}

}  // namespace

std::shared_ptr<const ModelFile> read_model(const std::filesystem::path& path,
                                            const Limits& limits) {
  return parse(Origin(path), limits);
}

std::shared_ptr<const ModelFile> parse_model(std::shared_ptr<Buffer> bytes, const Limits& limits,
                                             const formats::ExternalFiles& external) {
  return parse(Origin(std::move(bytes), external), limits);
}

}  // namespace offramp::onnx
