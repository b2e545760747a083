#pragma once

#include <functional>

#include "ir/wire.hpp"

// Building the graphs that If and Loop own.

namespace offramp::ir {

/// Values of an outer graph that a nested one uses. Constants and sizes are made anew inside, where
/// they can be folded and packed; the rest become inputs.
class Captures {
 public:
  explicit Captures(Wires values) : values_(std::move(values)) {}

  /// Those that the outer node must take as inputs.
  Wires passed() const;
  /// Adds the values to the builder's graph, in the order given. Absent ones stay absent.
  Wires recreate(Builder& inner) const;

 private:
  Wires values_;
};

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
  /// Empty, or the types that the model declares for the body's results, which end with the rows.
  Types declared_results = {};
};

/// Returns the final carried values and then the stacks.
Wires add_loop(Builder& outer, const LoopSpec& loop);

}  // namespace offramp::ir
