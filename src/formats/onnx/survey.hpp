#pragma once

#include "formats/onnx/scope.hpp"

namespace offramp::onnx {

/// Looks over `nodes`, their nested graphs and the functions they call, before any is translated.
/// Returns how many nodes they come to once functions are inlined.
///
/// Throws one UnsupportedError that lists every unknown op, or a ModelError if functions recurse,
/// nest too deeply or expand beyond the allocation limit.
std::int64_t survey(const ModelFile& model, const NodeDefs& nodes,
                    const formats::ImportOptions& options);

}  // namespace offramp::onnx
