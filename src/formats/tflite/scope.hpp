#pragma once

#include <functional>
#include <map>
#include <span>
#include <unordered_map>

#include "formats/import_options.hpp"
#include "formats/tflite/node.hpp"

namespace offramp::tflite {

/// The current value of each variable that has one, by its handle, in one graph.
using Variables = std::map<std::int64_t, ir::ValueId>;

/// What all the scopes of one import share.
struct Session {
  struct Table {
    Tensor keys;
    Tensor values;
  };

  /// A number for the variable or the table of that name.
  std::int64_t handle_of(const std::string& name) {
    return handles.emplace(name, std::ssize(handles)).first->second;
  }

  const Model* model;
  const formats::ImportOptions* options;
  const ir::Graph* main_graph;
  std::shared_ptr<const std::vector<CustomOp>> custom_ops;
  /// For each subgraph: whether it, or one that it runs, changes a variable or a table.
  std::vector<bool> has_effects;
  /// Nested loops translate their bodies over and over.
  std::int64_t translations_left = 0;
  std::map<std::string, std::int64_t> handles = {};
  std::map<std::int64_t, Table> tables = {};
};

/// The values of one subgraph's tensors, while its operators are translated into a graph.
class Scope {
 public:
  using Observer =
      std::function<void(const Operator& op, ir::NodeId first_added, const ir::ValueIds& results)>;

  Scope(ir::Graph& graph, Session& session, int subgraph, Variables& variables);

  ir::Graph& graph() const { return *graph_; }
  Session& session() const { return *session_; }
  Variables& variables() const { return *variables_; }
  int subgraph() const { return subgraph_; }
  const TensorDef& tensor(int index) const { return definition_->tensors[index]; }

  /// A constant joins the graph when it is first asked for. Of a complex result, this is the real
  /// part.
  ir::ValueId find(int tensor);
  ir::ValueId imaginary_part(int tensor) const;
  /// The value of a tensor that leaves the subgraph.
  ir::ValueId result(int tensor);
  bool is_bound(int tensor) const { return values_.contains(tensor); }
  void bind(int tensor, ir::ValueId value) { values_[tensor] = value; }

  void translate(std::span<const Operator* const> operators, const Observer& observer = {});

  /// Translates another subgraph into the graph of `builder`, and gives its outputs.
  Wires call(int subgraph, ir::Builder& builder, const Wires& arguments,
             Variables& variables) const;

 private:
  ir::ValueIds translate_one(const Operator& op);

  ir::Graph* graph_;
  Session* session_;
  int subgraph_;
  const Subgraph* definition_;
  Variables* variables_;
  std::unordered_map<int, ir::ValueId> values_;
  std::unordered_map<int, ir::ValueId> imaginary_parts_;
};

}  // namespace offramp::tflite
