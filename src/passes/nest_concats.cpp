#include "passes/nest_concats.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/ops/concat.hpp"
#include "ir/rewrite.hpp"

namespace offramp::passes {
namespace {

/// A Concat that has all the parts of another, and one more at the end.
struct LongerConcat {
  ir::NodeId longer;
  ir::NodeId shorter;
};

std::vector<LongerConcat> find_longer_concats(const ir::Graph& graph) {
  std::map<std::pair<int, ir::ValueIds>, ir::NodeId> concats;
  for (const ir::NodeId id : graph.nodes()) {
    const ir::Node& node = graph.node(id);
    if (const auto* concat = node.op.as<ir::Concat>(); concat && node.inputs.size() > 1) {
      concats.emplace(std::pair(concat->axis, node.inputs), id);
    }
  }
  std::vector<LongerConcat> found;
  for (const auto& [key, id] : concats) {
    const auto& [axis, parts] = key;
    const auto shorter = concats.find({axis, {parts.begin(), parts.end() - 1}});
    if (shorter != concats.end()) {
      found.push_back({id, shorter->second});
    }
  }
  return found;
}

}  // namespace

void nest_concats(ir::Graph& graph) {
  // Each comes after its own shorter one in this list, and must be rewritten before it.
  const std::vector<LongerConcat> pairs = find_longer_concats(graph);
  std::for_each(pairs.rbegin(), pairs.rend(), [&](const LongerConcat& pair) {
    const ir::ValueId start = graph.node(pair.shorter).output();
    ir::rewrite_node(graph, pair.longer, [&](ir::Builder& builder, const ir::Node& node) {
      return ir::ValueIds{builder.add(node.op, {start, node.inputs.back()})};
    });
  });
  graph.compact();
}

}  // namespace offramp::passes
