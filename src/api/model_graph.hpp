#pragma once

#include "ir/graph.hpp"
#include "offramp/model.hpp"

namespace offramp {

/// Lets an analysis look into a loaded model.
class ModelGraph {
 public:
  /// The graph as imported, before any pass, with the model's present weights. Throws an
  /// UnsupportedError for a model in a vendor's own format.
  static ir::Graph of(const Model& model);
};

}  // namespace offramp
