#pragma once

#include "formats/document.hpp"
#include "formats/onnx/model.hpp"

namespace offramp::onnx {

/// As `Document::excerpt`.
std::optional<formats::Excerpt> take_excerpt(const ModelFile& whole, const std::string& output,
                                             int depth, const NamedValues& values);

}  // namespace offramp::onnx
