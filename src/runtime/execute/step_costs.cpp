#include "runtime/execute/step_costs.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "ir/cost.hpp"

namespace offramp::runtime {
namespace {

using ir::NodeId;
using ir::ValueId;
using Steps = std::vector<StepTime*>;

std::map<Steps, std::set<NodeId>> group_by_steps(const ir::Graph& graph,
                                                 std::span<const NodeId> nodes,
                                                 std::span<StepTime> steps) {
  std::map<std::pair<std::string_view, std::string_view>, Steps> by_source;
  for (StepTime& step : steps) {
    for (const NodeName& node : step.nodes) {
      by_source[{node.name, node.op}].push_back(&step);
    }
  }
  std::map<Steps, std::set<NodeId>> groups;
  for (const NodeId id : nodes) {
    if (const ir::Sources& sources = graph.node(id).sources; !sources.empty()) {
      groups[by_source[{sources.front().name, sources.front().op_type}]].insert(id);
    }
  }
  return groups;
}

double bytes_across_border(const ir::Graph& graph, const std::set<NodeId>& group,
                           const Bindings& bindings) {
  const auto size_of = [&](ValueId value) {
    return ir::bytes_of(graph.type(value), bindings).value_or(0);
  };
  const auto is_outside = [&](NodeId id) { return !group.contains(id); };
  std::map<ValueId, double> crossing;
  for (const NodeId id : group) {
    const ir::Node& node = graph.node(id);
    for (const ValueId input : node.inputs) {
      if (input != ValueId::None && is_outside(graph.producer(input))) {
        const bool in_part = input == node.inputs.front() && node.op.traits().picks_elements;
        crossing[input] = std::max(crossing[input], size_of(in_part ? node.output() : input));
      }
    }
    for (const ValueId output : node.outputs) {
      const std::vector<NodeId>& readers = graph.uses(output);
      if (graph.is_output(output) || std::ranges::any_of(readers, is_outside)) {
        crossing[output] = size_of(output);
      }
    }
  }
  double bytes = 0;
  for (const auto& [value, size] : crossing) {
    bytes += size;
  }
  return bytes;
}

}  // namespace

void add_costs(const ir::Graph& graph, std::span<const NodeId> nodes, const Bindings& bindings,
               std::span<StepTime> steps) {
  for (const auto& [sharers, group] : group_by_steps(graph, nodes, steps)) {
    double flops = 0;
    for (const NodeId id : group) {
      flops += ir::flops_of(graph, graph.node(id), bindings).value_or(0);
    }
    const double bytes = bytes_across_border(graph, group, bindings);
    double seconds = 0;
    for (const StepTime* step : sharers) {
      seconds += step->seconds;
    }
    for (StepTime* step : sharers) {
      const double share = seconds > 0 ? step->seconds / seconds : 1.0 / std::ssize(sharers);
      step->flops += flops * share;
      step->bytes += bytes * share;
    }
  }
}

}  // namespace offramp::runtime
