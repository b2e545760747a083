#pragma once

#include <optional>

#include "api/source.hpp"
#include "formats/onnx/model.hpp"

namespace offramp::analysis {

/// A few nodes of a model, as a model of their own.
struct Excerpt {
  FilePtr file;
  NamedValues inputs;
  /// Whether it reaches back to the inputs of the whole.
  bool is_complete = false;
};

/// The node that makes `output` and those up to `depth` steps before it, with whatever they need
/// that follows from constants alone. `values` has every value that those nodes read and make, and
/// gives the ports their types. None if a port would be no tensor. `whole` must outlive the result.
std::optional<Excerpt> take_excerpt(const onnx::ModelFile& whole, const std::string& output,
                                    int depth, const NamedValues& values);

}  // namespace offramp::analysis
