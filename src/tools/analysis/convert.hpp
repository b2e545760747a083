#pragma once

#include "formats/document.hpp"
#include "formats/onnx/model.hpp"
#include "passes/simplify.hpp"

namespace offramp::analysis {

/// A model of any format as standard ONNX, simplified, with its ports and its metadata. State that
/// it gives as an output becomes an input that runs must supply.
onnx::ModelFile convert_to_onnx(const formats::Document& document, const Options& options,
                                const passes::Settings& settings);

/// The bytes of an ONNX file with the same nodes, not simplified. Empty if ONNX cannot express
/// them.
std::string encode_as_onnx(const formats::Document& document);

}  // namespace offramp::analysis
