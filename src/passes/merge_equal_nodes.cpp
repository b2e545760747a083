#include <unordered_map>

#include "passes/rewrites.hpp"
#include "support/hash.hpp"
#include "tensor/dtype.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

/// Exporters repeat small constants for every use, so those count by content.
void append_input(std::string& key, const Graph& graph, ValueId input) {
  constexpr std::int64_t max_compared_elements = 64;
  const Tensor* constant = graph.constant(input);
  if (constant == nullptr || constant->size() > max_compared_elements ||
      !is_plain(constant->dtype())) {
    key += '%';
    append_bytes(key, input);
    return;
  }
  const Tensor dense = constant->contiguous();
  key += to_string(graph.type(input));
  key.append(reinterpret_cast<const char*>(dense.bytes()), dense.byte_size());
}

}  // namespace

bool merge_equal_nodes(Graph& graph) {
  std::unordered_map<std::string, ValueIds> seen;
  bool merged = false;
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph.node(id);
    if (node.op.traits().is_random || !node.defines.empty() || node.outputs.empty()) {
      continue;
    }
    std::string key = node.op.identity();
    key += node.keep_precision ? 'k' : '-';
    for (const ValueId input : node.inputs) {
      append_input(key, graph, input);
    }
    const auto found = seen.try_emplace(std::move(key), node.outputs);
    if (!found.second) {
      rewrite_node(graph, id, [&](Builder&, const Node&) { return found.first->second; });
      merged = true;
    }
  }
  if (merged) {
    graph.compact();
  }
  return merged;
}

}  // namespace offramp::passes
