#pragma once

#include <deque>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ir/guard.hpp"
#include "ir/ids.hpp"
#include "ir/op.hpp"
#include "ir/type.hpp"

namespace offramp::ir {

/// A node of the model file. Every rewrite passes these on, so reports can name the user's nodes.
struct Source {
  std::string name;
  std::string op_type;

  friend bool operator==(const Source&, const Source&) = default;
};

using Sources = std::vector<Source>;

/// Such as "node 'conv1' (Conv)".
std::string describe(const Source& source);
/// After the first source, or else the op.
std::string describe(const Sources& sources, const Op& op);
/// Appends those of `more` that `sources` lacks.
void merge_sources(Sources& sources, const Sources& more);

struct Node {
  Op op;
  ValueIds inputs;
  ValueIds outputs = {};
  Sources sources = {};
  /// Symbols whose values only running this node reveals. Such a node runs on the host.
  Dims defines = {};
  /// Exempts the node from a lowered precision.
  bool keep_precision = false;

  /// `ValueId::None` for an absent optional input, trailing ones included.
  ValueId input(std::size_t i) const { return i < inputs.size() ? inputs[i] : ValueId::None; }
  ValueId output() const { return outputs.front(); }
};

std::string describe(const Node& node);

/// A named input or output of a graph.
struct Port {
  std::string name;
  ValueId value;
};

/// A dataflow graph in SSA form. Each value is an input, a constant, or the output of one node.
///
/// References to nodes, types and constants stay valid while the graph grows. Editing can leave it
/// unsorted and with dead nodes; `compact` mends both and renumbers everything. Graphs handed from
/// one stage of the pipeline to the next are compact.
class Graph {
 public:
  /// Unknown dims of a shaped tensor become new symbols.
  ValueId add_input(std::string name, Type type);
  /// The tensor may have any strides and alignment, and is never written to.
  ValueId add_constant(Tensor tensor, std::string name = {});
  /// Infers the output types. Throws a ModelError that names the node if the inputs do not fit.
  NodeId add_node(Op op, ValueIds inputs, Sources sources = {});
  /// Adds a node whose output types are known; `node.outputs` is filled in.
  NodeId add_inferred_node(Node node, Types output_types);
  void add_output(std::string name, ValueId value);
  void add_guard(Guard guard);
  /// Forgets all but the first `count` guards, when the nodes that needed the rest are discarded.
  void truncate_guards(std::size_t count);

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const std::vector<Guard>& guards() const { return guards_; }

  /// The nodes that have not been removed, in order of id: topological if the graph is compact.
  std::vector<NodeId> nodes() const;
  const Node& node(NodeId id) const { return nodes_[index(id)].node; }
  bool is_removed(NodeId id) const { return nodes_[index(id)].removed; }
  /// One more than the largest id, to size tables by.
  std::size_t node_count() const { return nodes_.size(); }
  std::size_t value_count() const { return values_.size(); }

  const Type& type(ValueId id) const { return values_[index(id)].type; }
  /// The name in the model file; may be empty.
  const std::string& name(ValueId id) const { return values_[index(id)].name; }
  /// `NodeId::None` for inputs and constants.
  NodeId producer(ValueId id) const { return values_[index(id)].producer; }
  const Node& producing_node(ValueId id) const { return node(producer(id)); }
  /// Null unless the value is a constant.
  const Tensor* constant(ValueId id) const;
  /// The nodes that read the value, once for each time they do, in no particular order.
  const std::vector<NodeId>& uses(ValueId id) const { return values_[index(id)].uses; }
  bool is_output(ValueId id) const { return !values_[index(id)].ports.empty(); }
  /// Whether a node or an output of the graph reads any result of the node.
  bool has_reader(NodeId id) const;
  /// Whether one input of one node is all that needs the value, so that it can be fused away.
  bool has_single_use(ValueId id) const { return uses(id).size() == 1 && !is_output(id); }

  /// The op that produces `id`, if it is a `T`.
  template <OpDefinition T>
  const T* produced_by(ValueId id) const {
    return producer(id) == NodeId::None ? nullptr : node(producer(id)).op.template as<T>();
  }

  /// Null for an absent optional input.
  std::vector<const Type*> types_of(const ValueIds& values) const;

  /// The symbols in the node's attributes and in the types of its inputs and outputs.
  Dims symbols_of(NodeId id) const;
  /// The symbols that the graph uses and neither its nodes define nor its inputs show as a bare
  /// dimension. Whoever runs the graph supplies them.
  Dims captured_symbols() const;

  void set_name(ValueId id, std::string name) { values_[index(id)].name = std::move(name); }
  void set_sources(NodeId id, Sources sources) {
    nodes_[index(id)].node.sources = std::move(sources);
  }
  /// Swaps in a tensor with the same type and elements.
  void set_constant(ValueId id, Tensor tensor) { values_[index(id)].constant = std::move(tensor); }
  void set_keep_precision(NodeId id) { nodes_[index(id)].node.keep_precision = true; }
  /// Swaps in an op with the same output types, as when its nested graphs have been simplified.
  void set_op(NodeId id, Op op) { nodes_[index(id)].node.op = std::move(op); }
  /// Makes every node and graph output that reads `from` read `to`.
  void replace_uses(ValueId from, ValueId to);
  /// Removes one node that nothing reads.
  void remove_node(NodeId id);
  /// Removes the node if nothing reads it, then likewise its producers; returns what was removed.
  /// A node that defines symbols is left for `compact`.
  std::vector<NodeId> remove_if_dead(NodeId id);

  /// Drops what the outputs do not need, sorts the nodes, and renumbers nodes and values.
  void compact();

 private:
  struct ValueEntry {
    Type type;
    std::string name = {};
    NodeId producer = NodeId::None;
    Tensor constant = {};
    std::vector<NodeId> uses = {};
    /// For each use: which of that node's inputs it is.
    std::vector<int> use_inputs = {};
    /// Its positions among the graph's outputs.
    std::vector<int> ports = {};
  };
  struct NodeEntry {
    Node node;
    bool removed = false;
    /// For each input: its position among that value's uses. With `use_inputs`, this makes an edit
    /// independent of how many inputs a node has and how many readers a value.
    std::vector<int> use_positions = {};
  };

  ValueId add_value(ValueEntry entry);
  /// Lists an input of a node among the uses of the value that it names.
  void add_use(NodeId id, int input);

  std::deque<ValueEntry> values_;
  std::deque<NodeEntry> nodes_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<Guard> guards_;
  std::set<std::uint64_t> guard_hashes_;
};

/// A graph of just `nodes` (in topological order) with the given values as its ports, in order.
/// Constants are shared, symbols are kept, and guards are left behind.
Graph extract(const Graph& graph, const std::vector<NodeId>& nodes, const ValueIds& inputs,
              const ValueIds& outputs);

/// Throws an Error that names the first broken invariant of a compact graph or of one nested in it.
void verify(const Graph& graph);

/// One line per node.
std::string to_string(const Graph& graph);

}  // namespace offramp::ir
