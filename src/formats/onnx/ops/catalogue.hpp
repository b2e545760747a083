#pragma once

#include <utility>
#include <vector>

#include "formats/onnx/model.hpp"

namespace offramp::onnx {

/// The domain and the type of every op that can be imported, sorted.
std::vector<std::pair<Name, Name>> supported_ops();

}  // namespace offramp::onnx
