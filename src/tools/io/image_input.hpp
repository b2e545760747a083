#pragma once

#include <string_view>

#include "offramp/model.hpp"

namespace offramp::io {

/// Decodes an image file to the type, axis order and channels of `input`, and if asked to its size.
/// Values run from 0 to 255. Those of a 16-bit image keep their fraction if the input is a float.
/// Of `fitting`, only `resize`, `pad` and `antialias` count.
Tensor image_input(std::string_view bytes, const ValueInfo& input, const Preprocessing& fitting);

}  // namespace offramp::io
