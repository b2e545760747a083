#pragma once

#include <string_view>

#include "offramp/model.hpp"

namespace offramp::io {

/// How an image file is brought to the size that the model takes.
enum class Resize : std::uint8_t { None, Stretch, Crop };

/// Decodes an image file to the type, axis order and channels of `input`, and if asked to its size.
/// Values run from 0 to 255. Those of a 16-bit image keep their fraction if the input is a float.
Tensor image_input(std::string_view bytes, const ValueInfo& input, Resize resize);

}  // namespace offramp::io
