#pragma once

#include <memory>
#include <optional>
#include <span>

#include "ir/graph.hpp"

// Ops that own graphs. The runtime drives them from the host and places each nested graph on its
// own. A nested graph captures no values: all it needs arrives through its inputs, or is a constant
// of its own. It may use the symbols of the graph around it. A bare symbol in the type of one of
// its inputs is bound from that input on every entry.

namespace offramp::ir {

using GraphPtr = std::shared_ptr<const Graph>;

/// Inputs: a Bool with one element, then the inputs that both branches take.
/// Where the branches' output sizes may differ, the node defines new symbols.
struct If {
  static constexpr std::string_view name = "If";
  static constexpr Traits traits = {.is_control_flow = true};
  GraphPtr then_branch;
  GraphPtr else_branch;

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
};

/// Inputs: the Int64 trip limit, the first Bool condition (one element each), the carried values,
/// and then those that every iteration takes unchanged.
///
/// The body takes the rank-0 iteration number and condition, then the same. It gives the next
/// condition, the carried values, and then the values to stack along a new first axis. The node
/// gives the final carried values and the stacks. A carried value that changes size has its own
/// symbols in the body's input type.
struct Loop {
  static constexpr std::string_view name = "Loop";
  static constexpr Traits traits = {.is_control_flow = true};
  GraphPtr body;
  int carried_count;
  /// The length of the stacks, if the loop is known to run exactly that often.
  std::optional<Dim> trip_count = {};
  /// What the model says of the values to stack, if anything. After no iteration at all, this
  /// shapes the stacks wherever the body's own types cannot.
  Types declared_rows = {};

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
};

/// The part of a model that cannot become a graph until a rank, or a value that decides one, is
/// seen.
class GraphRecipe {
 public:
  virtual ~GraphRecipe() = default;
  /// Equal for any two sets of inputs that one graph can serve.
  virtual std::string key(std::span<const Value> inputs) const = 0;
  /// A compact graph that takes all the inputs, in order, and captures no symbols. Thread-safe.
  virtual Graph build(std::span<const Value> inputs) const = 0;
};

/// Builds, compiles and caches its graph at run time.
struct Deferred {
  static constexpr std::string_view name = "Deferred";
  static constexpr Traits traits = {.is_control_flow = true};
  std::shared_ptr<const GraphRecipe> recipe;
  /// Whatever is known of the outputs.
  Types outputs;

  void fields(Fields& fields) const {
    fields("recipe", reinterpret_cast<std::intptr_t>(recipe.get()));
  }
  Types infer(Inference& inference) const;
};

}  // namespace offramp::ir
