#include "ir/rewrite.hpp"

#include <algorithm>

#include "support/fail.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"

namespace offramp::ir {
namespace {

/// Removes the nodes from `first` on that nothing reads, newest first so that chains go too.
void discard_unused(Graph& graph, std::size_t first) {
  for (std::size_t i = graph.node_count(); i-- > first;) {
    const auto id = static_cast<NodeId>(i);
    if (!graph.is_removed(id) && graph.node(id).defines.empty() && !graph.has_reader(id)) {
      graph.remove_node(id);
    }
  }
}

void check_patch(const Graph& graph, const Node& node, const ValueIds& patch) {
  const auto fits = [&](ValueId old, ValueId replacement) {
    return graph.type(old).dtype == graph.type(replacement).dtype &&
           graph.type(old).rank() == graph.type(replacement).rank();
  };
  if (!std::equal(node.outputs.begin(), node.outputs.end(), patch.begin(), patch.end(), fits)) {
    fail<Error>("internal error: a rewrite changed the type of {}", describe(node));
  }
}

/// Gives the heir the sources of the nodes it replaced, upstream ones first: a fused node is then
/// named after the convolution, not after the activation.
void pass_sources_on(Graph& graph, const std::vector<NodeId>& removed, NodeId heir, bool is_new) {
  // Repeated fusion into one node would otherwise take quadratic time, for a list nobody reads.
  constexpr std::size_t max_sources = 64;
  Sources sources = is_new ? Sources() : graph.node(heir).sources;
  for (auto id = removed.rbegin(); id != removed.rend() && sources.size() < max_sources; ++id) {
    merge_sources(sources, graph.node(*id).sources);
    if (graph.node(*id).keep_precision) {
      graph.set_keep_precision(heir);
    }
  }
  merge_sources(sources, graph.node(heir).sources);
  sources.resize(std::min(sources.size(), max_sources));
  graph.set_sources(heir, std::move(sources));
}

}  // namespace

bool rewrite_node(Graph& graph, NodeId id, const Rewrite& rewrite) {
  const Node& node = graph.node(id);
  const std::size_t first_new = graph.node_count();
  const std::size_t guard_count = graph.guards().size();
  Builder builder(graph, id);
  const Patch patch = rewrite(builder, node);
  if (!patch || *patch == node.outputs) {
    discard_unused(graph, first_new);
    graph.truncate_guards(guard_count);
    return false;
  }
  check_patch(graph, node, *patch);
  for (std::size_t i = 0; i < patch->size(); ++i) {
    graph.replace_uses(node.outputs[i], (*patch)[i]);
  }
  discard_unused(graph, first_new);
  for (std::size_t i = first_new; node.keep_precision && i < graph.node_count(); ++i) {
    graph.set_keep_precision(static_cast<NodeId>(i));
  }
  const std::vector<NodeId> removed = graph.remove_if_dead(id);
  if (const NodeId heir = graph.producer(patch->front()); heir != NodeId::None) {
    pass_sources_on(graph, removed, heir, index(heir) >= first_new);
  }
  return true;
}

bool rewrite_graph(Graph& graph, std::span<const Rewrite> rewrites) {
  // Real graphs settle in a few sweeps. Every sweep leaves a valid graph, so stopping is safe.
  constexpr int max_sweeps = 32;
  int sweeps = 0;
  for (bool changed = true; changed && sweeps < max_sweeps; sweeps += changed ? 1 : 0) {
    changed = false;
    for (const NodeId id : graph.nodes()) {
      const auto matches = [&](const Rewrite& rewrite) { return rewrite_node(graph, id, rewrite); };
      if (!graph.is_removed(id) && std::ranges::any_of(rewrites, matches)) {
        changed = true;
      }
    }
    if (changed || graph.nodes().size() != graph.node_count()) {
      graph.compact();
    }
  }
  return sweeps > 0;
}

bool rewrite_graph(Graph& graph, const Rewrite& rewrite) {
  return rewrite_graph(graph, {&rewrite, 1});
}

std::optional<double> scalar_constant(const Graph& graph, ValueId value) {
  const Tensor* tensor = graph.constant(value);
  if (tensor == nullptr || tensor->size() != 1) {
    return std::nullopt;
  }
  const DType dtype = tensor->dtype();
  if (!is_float(dtype) && !is_integer(dtype) && dtype != DType::Bool) {
    return std::nullopt;
  }
  return to_doubles(*tensor).front();
}

}  // namespace offramp::ir
