#pragma once

#include <unordered_set>

#include "formats/onnx/scope.hpp"

namespace offramp::onnx {

/// The nodes of one graph that cannot be translated before run time.
///
/// They become one Deferred node, which translates them once it has seen its inputs. That may defer
/// again, but each round either translates a node or knows more about the inputs than the last.
class Remainder {
 public:
  /// Adds a node whose translation threw `need`.
  void add(const NodeDef& node, const NotYetKnown& need, const Scope& scope);
  /// Adds the node if it reads what the remainder makes, and says whether it did.
  bool add_if_dependent(const NodeDef& node);

  /// Adds the Deferred node, if one is needed, and binds those of `outputs` that it makes.
  void defer(Scope& scope, std::span<const PortDef> outputs) const;

 private:
  void append(const NodeDef& node);

  NodeDefs nodes_;
  std::unordered_set<Name> made_;
  std::unordered_map<Name, Detail> details_;
};

}  // namespace offramp::onnx
