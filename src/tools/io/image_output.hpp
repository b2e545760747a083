#pragma once

#include <string>
#include <string_view>

#include "offramp/tensor.hpp"

namespace offramp::io {

struct EncodedImage {
  std::string bytes;
  /// The values that became 0 and 255. Any beyond them were clipped.
  double black = 0;
  double white = 255;
};

/// For a lowercase extension, such as ".png".
bool can_encode_image(std::string_view extension);

/// Takes [H, W], [C, H, W] or [H, W, C], with 1, 3 or 4 channels and after any axes of size 1.
/// Integers must be from 0 to 255. Floats are taken to run from 0 to 255; or, if none is above 2,
/// from 0 to 1; or, if some are also below -0.5, from -1 to 1. Throws an InputError.
EncodedImage encode_image(const Tensor& tensor, std::string_view extension);

}  // namespace offramp::io
