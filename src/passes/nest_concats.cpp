#include "passes/nest_concats.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/ops/concat.hpp"
#include "ir/ops/views.hpp"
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

/// Whether `part` is what `whole` holds from `start` on along `axis`, for some length.
bool is_slice_at(const ir::Graph& graph, ir::ValueId part, ir::ValueId whole, int axis,
                 const Dim& start) {
  const auto* slice = graph.produced_by<ir::Slice>(part);
  if (slice == nullptr || graph.producing_node(part).inputs[0] != whole) {
    return false;
  }
  Dims starts(slice->starts.size(), 0);
  starts[axis] = start;
  Dims sizes = graph.type(whole).shape;
  sizes[axis] = slice->sizes[axis];
  return slice->starts == starts && slice->sizes == sizes &&
         slice->steps == Shape(starts.size(), 1);
}

/// The value whose slices `parts` starts with, and their number; or else the first part, and 1.
std::pair<ir::ValueId, std::size_t> rejoined(const ir::Graph& graph,
                                             std::span<const ir::ValueId> parts, int axis) {
  if (graph.produced_by<ir::Slice>(parts[0]) != nullptr) {
    const ir::ValueId whole = graph.producing_node(parts[0]).inputs[0];
    Dim end = 0;
    for (std::size_t i = 0; i < parts.size() && is_slice_at(graph, parts[i], whole, axis, end);
         ++i) {
      end = end + graph.type(parts[i]).shape[axis];
      if (end == graph.type(whole).shape[axis]) {
        return {whole, i + 1};
      }
    }
  }
  return {parts[0], 1};
}

}  // namespace

void rejoin_slices(ir::Graph& graph) {
  ir::rewrite_graph(graph, [](ir::Builder& builder, const ir::Node& node) -> ir::Patch {
    const auto* concat = node.op.as<ir::Concat>();
    if (concat == nullptr) {
      return std::nullopt;
    }
    ir::ValueIds parts;
    for (std::span<const ir::ValueId> rest = node.inputs; !rest.empty();) {
      const auto [part, count] = rejoined(builder.graph(), rest, concat->axis);
      parts.push_back(part);
      rest = rest.subspan(count);
    }
    return parts == node.inputs ? ir::Patch() : ir::ValueIds{builder.add(node.op, parts)};
  });
}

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
