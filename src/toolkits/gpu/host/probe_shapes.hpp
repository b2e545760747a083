#pragma once

#include <span>
#include <vector>

#include "ir/graph.hpp"

namespace offramp::gpu {

/// Makes up shapes of a partition at which its steps may take other forms. A kernel has no code for
/// an axis of size 1, and a long row is split, so no one kernel serves all sizes.
class ProbeShapes {
 public:
  /// For a graph of the model's own ops, which know the sizes that they refuse.
  explicit ProbeShapes(const ir::Graph& partition);

  /// Some dozens at most, in which the open sizes are 1 or not, small or large. Every node accepts
  /// them.
  std::vector<Bindings> around(std::span<const Bindings> seen) const;

 private:
  /// It may leave no tensor empty that is not so at `seen`.
  bool accepts(const Bindings& probe, const Bindings& seen) const;
  Shape ladder_of(const Dims& group, std::span<const Bindings> seen) const;

  DimSet symbols_;
  /// The symbols in the sides of what is convolved.
  DimSet sides_;
  /// Of all tensors.
  DimSet sizes_;
  std::vector<ir::Guard> guards_;
};

}  // namespace offramp::gpu
