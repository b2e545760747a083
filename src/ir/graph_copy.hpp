#pragma once

#include <span>
#include <unordered_map>

#include "ir/graph.hpp"

namespace offramp::ir {

/// Copies nodes from one graph into another, and knows which value stands for which.
class GraphCopier {
 public:
  GraphCopier(const Graph& from, Graph& to) : from_(&from), to_(&to) {}

  /// A constant is copied when first asked for. Any other value must have its copy already.
  ValueId copy_of(ValueId value);
  ValueIds copies_of(const ValueIds& values);
  void set(ValueId value, ValueId copy) { copies_[value] = copy; }
  void set(const ValueIds& values, std::span<const ValueId> copies);
  /// Its results keep their types and names.
  void copy_node(NodeId id);

 private:
  const Graph* from_;
  Graph* to_;
  std::unordered_map<ValueId, ValueId> copies_ = {{ValueId::None, ValueId::None}};
};

}  // namespace offramp::ir
