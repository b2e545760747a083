// Reads the structure of a model: graphs, nodes, attributes and functions.

#include <algorithm>

#include "formats/onnx/file/foreign_formats.hpp"
#include "formats/onnx/file/node_order.hpp"
#include "formats/onnx/file/origin.hpp"
#include "formats/onnx/file/port_reader.hpp"
#include "formats/onnx/file/tensor_reader.hpp"
#include "formats/onnx/import.hpp"
#include "formats/onnx/schema.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp::onnx {
namespace {

Name read_domain(Message& message) {
  const Name domain = message.bytes();
  return domain == "ai.onnx" ? Name() : domain;
}

void read_opset(Message message, Opsets& opsets) {
  Name domain;
  std::int64_t version = 0;
  while (message.next()) {
    switch (message.number()) {
      case field::opset::domain: domain = read_domain(message); break;
      case field::opset::version: version = message.integer(); break;
      default: break;
    }
  }
  opsets[domain] = std::max(opsets[domain], version);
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
      switch (message.number()) {
        case field::model::graph:
          model_.graph = read_graph(message.message(), 0);
          has_graph = true;
          break;
        case field::model::opset_import: read_opset(message.message(), model_.opsets); break;
        case field::model::metadata_props:
          model_.metadata.push_back(read_entry(message.message()));
          break;
        case field::model::functions: read_function(message.message()); break;
        default: break;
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
      switch (message.number()) {
        case field::graph::node: graph.nodes.push_back(read_node(message.message(), depth)); break;
        case field::graph::name: graph.name = message.bytes(); break;
        case field::graph::input: graph.inputs.push_back(read_port(message.message())); break;
        case field::graph::output: graph.outputs.push_back(read_port(message.message())); break;
        case field::graph::initializer:
          graph.initializers.push_back(tensors_.read(message.message()));
          break;
        case field::graph::sparse_initializer:
          graph.initializers.push_back(tensors_.read_sparse(message.message()));
          break;
        default: break;
      }
    }
    order_nodes(graph);
    return graph;
  }

  NodeDef read_node(Message message, int depth) {
    NodeDef node;
    while (message.next()) {
      switch (message.number()) {
        case field::node::input: node.inputs.push_back(message.bytes()); break;
        case field::node::output: node.outputs.push_back(message.bytes()); break;
        case field::node::name: node.name = message.bytes(); break;
        case field::node::op_type: node.op_type = message.bytes(); break;
        case field::node::domain: node.domain = read_domain(message); break;
        case field::node::overload: node.overload = message.bytes(); break;
        case field::node::attribute:
          node.attributes.push_back(read_attribute(message.message(), depth));
          break;
        default: break;
      }
    }
    return node;
  }

  Attribute read_attribute(Message message, int depth) {
    Attribute attribute;
    while (message.next()) {
      switch (message.number()) {
        case field::attribute::name: attribute.name = message.bytes(); break;
        case field::attribute::type:
          attribute.kind = static_cast<Attribute::Kind>(message.integer());
          break;
        case field::attribute::ref_attr_name: attribute.reference = message.bytes(); break;
        case field::attribute::f:
        case field::attribute::floats: message.append_floats(attribute.reals); break;
        case field::attribute::i:
        case field::attribute::ints: message.append_integers(attribute.integers); break;
        case field::attribute::s:
        case field::attribute::strings: attribute.texts.push_back(message.bytes()); break;
        case field::attribute::t: attribute.tensor = tensors_.read(message.message()).tensor; break;
        case field::attribute::sparse_tensor:
          attribute.tensor = tensors_.read_sparse(message.message()).tensor;
          break;
        case field::attribute::g:
          attribute.graph = std::make_shared<GraphDef>(read_graph(message.message(), depth + 1));
          break;
        case field::attribute::tp:
          attribute.type = std::make_shared<PortDef>(read_type(message.message()));
          break;
        default: break;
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
      switch (message.number()) {
        case field::function::name: name = message.bytes(); break;
        case field::function::domain: domain = read_domain(message); break;
        case field::function::overload: overload = message.bytes(); break;
        case field::function::input: body.inputs.push_back({message.bytes()}); break;
        case field::function::output: body.outputs.push_back({message.bytes()}); break;
        case field::function::node: body.nodes.push_back(read_node(message.message(), 0)); break;
        case field::function::attribute: function.parameters.push_back(message.bytes()); break;
        case field::function::opset_import: read_opset(message.message(), function.opsets); break;
        case field::function::attribute_proto:
          function.defaults.push_back(read_attribute(message.message(), 0));
          break;
        default: break;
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
