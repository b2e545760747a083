#pragma once

#include <string_view>

namespace offramp::onnx {

/// Throws a ModelError that names the format if `bytes` are one that people mistake for ONNX.
void refuse_foreign_format(std::string_view bytes);

}  // namespace offramp::onnx
