#pragma once

#include <optional>
#include <string_view>

#include "offramp/custom_op.hpp"

namespace offramp::tflite {

/// The numbers, strings and lists of these in a FlexBuffers map, which is how most custom ops keep
/// their options. None if the bytes are no such map.
std::optional<Attributes> parse_custom_options(std::string_view bytes);

}  // namespace offramp::tflite
