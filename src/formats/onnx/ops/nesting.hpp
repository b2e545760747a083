#pragma once

#include <functional>

#include "formats/onnx/node.hpp"

// Building the graphs that If and Loop own.

namespace offramp::onnx {

/// Values of an outer graph that a nested one uses. Constants and sizes are made anew inside, where
/// they can be folded and packed; the rest become inputs.
class Captures {
 public:
  explicit Captures(Wires values) : values_(std::move(values)) {}

  /// Those that the outer node must take as inputs.
  Wires passed() const;
  /// Adds the values to the builder's graph, in the order given. Absent ones stay absent.
  Wires recreate(ir::Builder& inner) const;

 private:
  Wires values_;
};

/// The values of `names` where the node stands.
Wires values_named(Node& node, const Names& names);

/// Translates `graph` into the graph of `builder`, where `captured` holds the values of its
/// captures.
Wires call_graph(const Node& node, ir::Builder& builder, const GraphDef& graph,
                 const Wires& arguments, const Wires& captured);

/// What one iteration starts from. All belong to the body's graph.
struct Iteration {
  Wire number;
  Wire condition;
  Wires carried;
  Wires captured;
};

struct LoopSpec {
  /// Either may be absent. The body's own condition counts all the same.
  Wire trip_limit;
  Wire condition;
  Wires carried;
  Wires captured;
  /// Gives the next condition, the carried values, and the values to stack. It is called again with
  /// wider types for as long as the carried values outgrow theirs.
  std::function<Wires(const Iteration&)> body;
  /// If the body is one of the model's graphs, that: it may declare the values to stack.
  const GraphDef* definition = nullptr;
};

/// Returns the final carried values and then the stacks.
Wires add_loop(Node& node, const LoopSpec& loop);

}  // namespace offramp::onnx
