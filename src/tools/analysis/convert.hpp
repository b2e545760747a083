#pragma once

#include "formats/document.hpp"
#include "formats/onnx/model.hpp"
#include "passes/simplify.hpp"

namespace offramp::analysis {

/// A model of any format as standard ONNX, simplified, with its ports and its metadata. State that
/// it gives as an output becomes an input that runs must supply.
onnx::ModelFile convert_to_onnx(const formats::Document& document, const Options& options,
                                const passes::Settings& settings);

}  // namespace offramp::analysis
