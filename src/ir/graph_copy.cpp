// Compacting and extracting: both build a new graph from some nodes of an old one.

#include <algorithm>
#include <unordered_map>

#include "ir/dependencies.hpp"
#include "ir/graph.hpp"
#include "support/fail.hpp"

namespace offramp::ir {
namespace {

class Copier {
 public:
  explicit Copier(const Graph& from) : from_(&from) {}

  void copy_input(const std::string& name, ValueId value) {
    copies_[value] = to_.add_input(name, from_->type(value));
  }

  void copy_node(NodeId id) {
    const Node& original = from_->node(id);
    Node node = original;
    for (ValueId& input : node.inputs) {
      input = copy_of(input);
    }
    Types types;
    for (const ValueId output : original.outputs) {
      types.push_back(from_->type(output));
    }
    const Node& copy = to_.node(to_.add_inferred_node(std::move(node), std::move(types)));
    for (std::size_t i = 0; i < copy.outputs.size(); ++i) {
      copies_[original.outputs[i]] = copy.outputs[i];
      to_.set_name(copy.outputs[i], from_->name(original.outputs[i]));
    }
  }

  void copy_output(const std::string& name, ValueId value) { to_.add_output(name, copy_of(value)); }

  Graph take() { return std::move(to_); }

 private:
  ValueId copy_of(ValueId value) {
    if (value == ValueId::None) {
      return value;
    }
    if (const auto found = copies_.find(value); found != copies_.end()) {
      return found->second;
    }
    const Tensor* constant = from_->constant(value);
    if (constant == nullptr) {
      fail<Error>("internal error: value '{}' is read before it is made", from_->name(value));
    }
    return copies_[value] = to_.add_constant(*constant, from_->name(value));
  }

  const Graph* from_;
  Graph to_;
  std::unordered_map<ValueId, ValueId> copies_;
};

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
  std::sort(live.begin(), live.end());

  Copier copier(*this);
  for (const Port& input : inputs_) {
    copier.copy_input(input.name, input.value);
  }
  for (const NodeId id : depth_first(*this, dependencies, live)) {
    copier.copy_node(id);
  }
  for (const Port& output : outputs_) {
    copier.copy_output(output.name, output.value);
  }
  Graph result = copier.take();

  const auto can_be_known = [&](const Dim& symbol) {
    const NodeId definer = dependencies.definer(symbol);
    return definer == NodeId::None || std::binary_search(live.begin(), live.end(), definer);
  };
  for (const Guard& guard : guards_) {
    Dims symbols;
    guard.found.collect_symbols(symbols);
    guard.expected.collect_symbols(symbols);
    if (std::all_of(symbols.begin(), symbols.end(), can_be_known)) {
      result.add_guard(guard);
    }
  }
  *this = std::move(result);
}

Graph extract(const Graph& graph, const std::vector<NodeId>& nodes, const ValueIds& inputs,
              const ValueIds& outputs) {
  Copier copier(graph);
  for (const ValueId input : inputs) {
    copier.copy_input(graph.name(input), input);
  }
  for (const NodeId id : nodes) {
    copier.copy_node(id);
  }
  for (const ValueId output : outputs) {
    copier.copy_output(graph.name(output), output);
  }
  return copier.take();
}

}  // namespace offramp::ir
