#include "formats/onnx/file/node_order.hpp"

#include <algorithm>
#include <unordered_map>

#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp::onnx {
namespace {

constexpr int not_a_node = -1;

/// The position of the node that defines each name.
using Definitions = std::unordered_map<Name, int>;

Definitions find_definitions(const GraphDef& graph) {
  Definitions definitions;
  const auto define = [&](Name name, int node) {
    if (!name.empty() && !definitions.emplace(name, node).second) {
      fail<ModelError>("the value '{}' is defined twice", name);
    }
  };
  for (const PortDef& input : graph.inputs) {
    define(input.name, not_a_node);
  }
  for (const Initializer& initializer : graph.initializers) {
    definitions.emplace(initializer.name, not_a_node);
  }
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    for (const Name output : graph.nodes[i].outputs) {
      define(output, i);
    }
  }
  return definitions;
}

/// Where several initializers have one name, the last counts.
void drop_replaced(std::vector<Initializer>& initializers) {
  std::unordered_map<Name, int> copies_left;
  for (const Initializer& initializer : initializers) {
    ++copies_left[initializer.name];
  }
  std::erase_if(initializers, [&](const Initializer& it) { return --copies_left[it.name] > 0; });
}

Names reads_of(const NodeDef& node) {
  Names reads = node.inputs;
  for (const Attribute& attribute : node.attributes) {
    if (attribute.graph) {
      reads.insert(reads.end(), attribute.graph->captures.begin(), attribute.graph->captures.end());
    }
  }
  std::erase(reads, Name());
  return reads;
}

/// Depth first, with a stack of its own because chains can be as long as the graph.
std::vector<int> topological_order(const GraphDef& graph, const Definitions& definitions) {
  enum class State : std::uint8_t { New, Open, Done };
  struct Visit {
    int node;
    std::size_t next_read;
  };
  std::vector<State> states(graph.nodes.size(), State::New);
  std::vector<Visit> stack;
  const auto enter = [&](int node) {
    if (states[node] == State::Open) {
      fail<ModelError>("the graph has a cycle through node '{}'", graph.nodes[node].label());
    }
    if (states[node] == State::New) {
      states[node] = State::Open;
      stack.push_back({node, 0});
    }
  };
  std::vector<int> order;
  for (int root = 0; root < std::ssize(graph.nodes); ++root) {
    for (enter(root); !stack.empty();) {
      Visit& visit = stack.back();
      const Names& reads = graph.nodes[visit.node].reads;
      if (visit.next_read == reads.size()) {
        states[visit.node] = State::Done;
        order.push_back(visit.node);
        stack.pop_back();
      } else if (const auto found = definitions.find(reads[visit.next_read++]);
                 found != definitions.end() && found->second != not_a_node) {
        enter(found->second);
      }
    }
  }
  return order;
}

}  // namespace

void order_nodes(GraphDef& graph) {
  drop_replaced(graph.initializers);
  Definitions definitions = find_definitions(graph);
  const auto capture_if_free = [&](Name name) {
    if (definitions.emplace(name, not_a_node).second) {
      graph.captures.push_back(name);
    }
  };
  for (NodeDef& node : graph.nodes) {
    node.reads = reads_of(node);
    std::ranges::for_each(node.reads, capture_if_free);
  }
  for (const PortDef& output : graph.outputs) {
    capture_if_free(output.name);
  }
  auto sorted = transformed<std::vector<NodeDef>>(
      topological_order(graph, definitions),
      [&](const int position) { return std::move(graph.nodes[position]); });
  graph.nodes = std::move(sorted);
}

}  // namespace offramp::onnx
