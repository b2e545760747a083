#pragma once

#include <string_view>

#include "offramp/tensor.hpp"

namespace offramp::io {

/// Whether the bytes start as a PNG, JPEG, WebP, BMP, TIFF or GIF file does.
bool is_image(std::string_view bytes);

/// Whether the bytes are an image with 16 bits to a sample.
bool is_16_bit_image(std::string_view bytes);

/// Decodes the first frame to [height, width, channels], turned upright by its EXIF data. The type
/// is UInt16 for a 16-bit image, and otherwise UInt8. `channels` is 1 (grey), 3 (RGB) or 4 (RGBA),
/// whatever the file holds. Throws an InputError.
Tensor decode_image(std::string_view bytes, int channels);

}  // namespace offramp::io
