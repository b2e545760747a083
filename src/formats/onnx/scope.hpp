#pragma once

#include <span>
#include <unordered_map>

#include "formats/onnx/import.hpp"
#include "formats/onnx/model.hpp"
#include "formats/onnx/vocabulary.hpp"

namespace offramp::onnx {

/// What all scopes of one import share.
struct Session {
  std::shared_ptr<const ModelFile> model;
  Limits limits;
  /// Loop bodies are translated again until their types settle, which nesting makes exponential.
  std::int64_t translations_left;
  /// The number of deferred graphs around this import, and how many of those in a row failed to
  /// translate even their first node.
  int deferrals = 0;
  int stalls = 0;
  const NodeDef* resumed_at = nullptr;
  /// Never null.
  std::shared_ptr<const std::vector<CustomOp>> custom_ops = {};
  std::shared_ptr<formats::RandomSeries> random_series = {};
  /// The sizes that a Where has chosen between something and a constant 0 or -1.
  DimSet chosen_specials = {};
};

/// What the nodes of one function call, or of the main graph, are read against.
struct Frame {
  const Opsets* opsets;
  /// The caller's attributes, and the function's defaults for the rest.
  std::map<Name, const Attribute*> arguments = {};
  /// The first output of each call that leads here, outermost first.
  std::vector<std::string> callers = {};
};

using NodeDefs = std::vector<const NodeDef*>;

/// The nodes of `graph` that `outputs` depend on, in order.
NodeDefs needed_nodes(const GraphDef& graph, std::span<const PortDef> outputs);

/// Translates ONNX nodes into a graph, and knows the value of each name so far.
class Scope {
 public:
  using Observer =
      std::function<void(const NodeDef& node, ir::NodeId first_added, const ir::ValueIds& results)>;

  Scope(ir::Graph& graph, Session& session, std::shared_ptr<const Frame> frame, int depth);

  ir::Graph& graph() const { return *graph_; }
  Session& session() const { return *session_; }
  const std::shared_ptr<const Frame>& frame() const { return frame_; }
  int depth() const { return depth_; }

  /// Scopes nested in this one are not observed.
  void set_observer(Observer observer) { observer_ = std::move(observer); }

  /// An empty scope one level down, which builds into `graph`.
  Scope nested(ir::Graph& graph) const { return {graph, *session_, frame_, depth_ + 1}; }

  void bind(Name name, ir::ValueId value) { values_[name] = value; }
  void bind(const Names& names, const ir::ValueIds& values);
  /// Makes constants of the initializers whose names have no value yet.
  void bind_initializers(const GraphDef& graph);
  /// `None` for the empty name, and for an optional input that a function's caller left out.
  ir::ValueId find(Name name) const;

  /// Translates `nodes`. Those that must wait for run time, and all that depend on them, become one
  /// Deferred node.
  ir::ValueIds translate(const NodeDefs& nodes, std::span<const PortDef> outputs);
  /// Translates a nested graph or a function's body, whose captures are already bound.
  ir::ValueIds call(const GraphDef& graph, const ir::ValueIds& arguments);

 private:
  void translate_node(const NodeDef& node);
  ir::ValueIds build(const NodeDef& node);
  ir::ValueIds call_function(const FunctionDef& function, const NodeDef& caller);

  ir::Graph* graph_;
  Session* session_;
  std::shared_ptr<const Frame> frame_;
  int depth_;
  Observer observer_;
  std::unordered_map<Name, ir::ValueId> values_;
};

/// `attribute` itself, or what it refers to; null if the function's caller did not give that.
const Attribute* resolve(const Attribute& attribute, const Frame& frame);

}  // namespace offramp::onnx
