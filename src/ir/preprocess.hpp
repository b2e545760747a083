#pragma once

#include <string>

#include "ir/graph.hpp"
#include "offramp/options.hpp"

namespace offramp::ir {

/// Adds an input that takes images, and the nodes that turn them into a value of `type`.
ValueId add_preprocessed_input(Graph& graph, const std::string& name, const Type& type,
                               const Preprocessing& steps);

/// The shape that the model sees when the images have this one.
Shape shape_after(const Preprocessing& steps, const Shape& shape);

}  // namespace offramp::ir
