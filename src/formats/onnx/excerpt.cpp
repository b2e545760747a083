#include "formats/onnx/excerpt.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "formats/onnx/document.hpp"
#include "formats/onnx/file/node_order.hpp"
#include "formats/onnx/graph_reader.hpp"
#include "formats/onnx/write/write.hpp"

namespace offramp::onnx {
namespace {

std::set<Name> values_that_vary(const GraphDef& graph, const NamedValues& values) {
  std::set<Name> varying;
  for (const PortDef& input : graph.inputs) {
    if (values.find(input.name) != nullptr) {
      varying.insert(input.name);
    }
  }
  for (const NodeDef& node : graph.nodes) {
    if (std::ranges::any_of(node.reads, [&](Name name) { return varying.contains(name); })) {
      varying.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  return varying;
}

/// As an input, it would make sizes depend on data, which they do not in the whole.
bool looks_like_a_shape(const Tensor& tensor) {
  constexpr std::int64_t max_rank = 8;
  return tensor.dtype() == DType::Int64 && tensor.rank() <= 1 && tensor.size() <= max_rank;
}

PortDef port_for(ModelFile& file, Name name, const Tensor& tensor) {
  return declare_port(file, std::string(name),
                      {tensor.dtype(), {tensor.shape().begin(), tensor.shape().end()}});
}

}  // namespace

std::optional<formats::Excerpt> take_excerpt(const ModelFile& whole, const std::string& output,
                                             int depth, const NamedValues& values) {
  const std::set<Name> varying = values_that_vary(whole.graph, values);
  auto file =
      std::make_shared<ModelFile>(ModelFile{whole.bytes, {}, whole.opsets, whole.functions});
  GraphDef& graph = file->graph;
  graph.name = "reproducer";

  // Walking backwards, this holds what is still to be made, and how far before the output it lies.
  std::map<Name, int> wanted = {{output, 0}};
  std::set<Name> cut;
  for (std::size_t left = whole.graph.nodes.size(); left > 0; --left) {
    const NodeDef* node = &whole.graph.nodes[left - 1];
    std::optional<int> distance;
    for (const Name name : node->outputs) {
      if (const auto entry = wanted.extract(name)) {
        distance = std::min(distance.value_or(entry.mapped()), entry.mapped());
        cut.insert(name);
      }
    }
    if (!distance || (*distance > depth && varying.contains(node->outputs.front()))) {
      continue;
    }
    std::ranges::for_each(node->outputs, [&](Name name) { cut.erase(name); });
    graph.nodes.push_back(*node);
    for (const Name name : node->reads) {
      int& nearest = wanted.try_emplace(name, *distance + 1).first->second;
      nearest = std::min(nearest, *distance + 1);
    }
  }
  std::ranges::reverse(graph.nodes);

  formats::Excerpt excerpt{as_document(file), {}, cut.empty(), [file] { return to_bytes(*file); }};
  for (const Initializer& initializer : whole.graph.initializers) {
    if (!varying.contains(initializer.name) && wanted.erase(initializer.name) > 0) {
      graph.initializers.push_back(initializer);
    }
  }
  for (const Name name : cut) {
    wanted[name] = 0;
  }
  for (const auto& [name, distance] : wanted) {
    const Value& value = values.at(name);
    if (!value.is_tensor()) {
      return std::nullopt;
    }
    if (cut.contains(name) && looks_like_a_shape(value.tensor())) {
      graph.initializers.push_back({name, value.tensor()});
    } else {
      graph.inputs.push_back(port_for(*file, name, value.tensor()));
      excerpt.inputs.set(std::string(name), value);
    }
  }
  if (!values.at(output).is_tensor()) {
    return std::nullopt;
  }
  graph.outputs.push_back(port_for(*file, output, values.at(output).tensor()));
  order_nodes(graph);
  return excerpt;
}

}  // namespace offramp::onnx
