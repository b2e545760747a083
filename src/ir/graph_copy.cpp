// Compacting and extracting: both build a new graph from some nodes of an old one.

#include "ir/graph_copy.hpp"

#include <algorithm>
#include <utility>

#include "ir/dependencies.hpp"
#include "ir/symbols.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp::ir {
namespace {

/// `roots` and all that they depend on, each after its dependencies.
std::vector<NodeId> depth_first(const Graph& graph, const Dependencies& dependencies,
                                const std::vector<NodeId>& roots) {
  struct Visit {
    NodeId node;
    bool finished;
  };
  std::vector<Visit> stack;
  const auto push_all = [&](const std::vector<NodeId>& nodes) {
    std::for_each(nodes.rbegin(), nodes.rend(), [&](NodeId id) { stack.push_back({id, false}); });
  };
  std::vector<bool> seen(graph.node_count(), false);
  std::vector<NodeId> order;
  for (push_all(roots); !stack.empty();) {
    const Visit visit = stack.back();
    stack.pop_back();
    if (visit.finished) {
      order.push_back(visit.node);
    } else if (!seen[index(visit.node)]) {
      seen[index(visit.node)] = true;
      stack.push_back({visit.node, true});
      push_all(dependencies.of(visit.node));
    }
  }
  return order;
}

}  // namespace

void Graph::compact() {
  const Dependencies dependencies(*this);
  std::vector<NodeId> live;
  for (const Port& output : outputs_) {
    if (producer(output.value) != NodeId::None) {
      live.push_back(producer(output.value));
    }
  }
  live = depth_first(*this, dependencies, live);
  // Starting from the oldest nodes keeps the file's order, which is usually kind to memory.
  std::ranges::sort(live);

  const auto can_be_known = [&](const Dim& symbol) {
    const NodeId definer = dependencies.definer(symbol);
    return definer == NodeId::None || std::ranges::binary_search(live, definer);
  };
  const std::vector<NodeId> order = depth_first(*this, dependencies, live);

  // Entries are moved, not copied: passes compact often, and each entry holds several allocations.
  Graph old = std::exchange(*this, {});
  ValueIds new_ids(old.value_count(), ValueId::None);
  const auto take = [&](ValueId value) {
    if (value != ValueId::None && new_ids[index(value)] == ValueId::None) {
      ValueEntry& entry = old.values_[index(value)];
      entry.uses.clear();
      entry.use_inputs.clear();
      new_ids[index(value)] = add_value(std::move(entry));
    }
    return value == ValueId::None ? value : new_ids[index(value)];
  };
  for (Port& input : old.inputs_) {
    inputs_.push_back({std::move(input.name), take(input.value)});
  }
  for (const NodeId old_id : order) {
    const auto id = static_cast<NodeId>(nodes_.size());
    Node& node = nodes_.emplace_back(std::move(old.nodes_[index(old_id)])).node;
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      node.inputs[input] = take(node.inputs[input]);
      add_use(id, input);
    }
    for (ValueId& output : node.outputs) {
      output = take(output);
      values_[index(output)].producer = id;
    }
  }
  for (Port& output : old.outputs_) {
    outputs_.push_back({std::move(output.name), take(output.value)});
  }
  for (Guard& guard : old.guards_) {
    if (std::ranges::all_of(symbols_in(guard), can_be_known)) {
      add_guard(std::move(guard));
    }
  }
}

ValueId GraphCopier::copy_of(ValueId value) {
  if (const auto found = copies_.find(value); found != copies_.end()) {
    return found->second;
  }
  const Tensor* constant = from_->constant(value);
  if (constant == nullptr) {
    fail<Error>("internal error: value '{}' is read before it is made", from_->name(value));
  }
  return copies_[value] = to_->add_constant(*constant, from_->name(value));
}

ValueIds GraphCopier::copies_of(const ValueIds& values) {
  return transformed<ValueIds>(values, [&](ValueId value) { return copy_of(value); });
}

void GraphCopier::set(const ValueIds& values, std::span<const ValueId> copies) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    copies_[values[i]] = copies[i];
  }
}

void GraphCopier::copy_node(NodeId id) {
  const ValueIds& results = from_->node(id).outputs;
  Node node = from_->node(id);
  node.inputs = copies_of(node.inputs);
  auto types = transformed<Types>(results, [&](ValueId result) { return from_->type(result); });
  set(results, to_->node(to_->add_inferred_node(std::move(node), std::move(types))).outputs);
  for (const ValueId result : results) {
    to_->set_name(copy_of(result), from_->name(result));
  }
}

Graph extract(const Graph& graph, const std::vector<NodeId>& nodes, const ValueIds& inputs,
              const ValueIds& outputs) {
  Graph part;
  GraphCopier copier(graph, part);
  for (const ValueId input : inputs) {
    copier.set(input, part.add_input(graph.name(input), graph.type(input)));
  }
  for (const NodeId id : nodes) {
    copier.copy_node(id);
  }
  for (const ValueId output : outputs) {
    part.add_output(graph.name(output), copier.copy_of(output));
  }
  return part;
}

}  // namespace offramp::ir
