#pragma once

#include <string>

#include "ir/graph.hpp"
#include "offramp/options.hpp"

namespace offramp::ir {

/// Adds an input that takes images, and the nodes that turn them into a value of `type`.
ValueId add_preprocessed_input(Graph& graph, const std::string& name, const Type& type,
                               const Preprocessing& steps);

/// A shape may be `given` in the order of the images' axes or of the model's; the `declared` shape
/// tells which. If it fits neither way it comes back as it is, so that an error can quote it.
Shape in_model_order(const Shape& given, const Dims& declared, const Preprocessing& steps);

}  // namespace offramp::ir
