#pragma once

#include <string_view>

#include "offramp/tensor.hpp"

namespace offramp::io {

/// Whether the bytes start as a PNG or a JPEG does.
bool is_image(std::string_view bytes);

/// Decodes to UInt8 [height, width, channels], turned upright if the file's EXIF data says so.
/// `channels` is 1 (grey), 3 (RGB) or 4 (RGBA), whatever the file holds. Throws an InputError.
Tensor decode_image(std::string_view bytes, int channels);

}  // namespace offramp::io
