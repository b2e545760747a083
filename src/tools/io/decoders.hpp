#pragma once

#include <cstddef>
#include <string_view>

#include "offramp/tensor.hpp"

// One library for each family of image formats. All throw an InputError that gives only the cause.

namespace offramp::io {

/// The first frame or page of a file, before it is turned upright.
struct StoredImage {
  /// [height, width, channels], of UInt8 or UInt16.
  Tensor pixels;
  /// EXIF's code, from 1 (upright) to 8.
  std::size_t orientation = 1;
};

/// PNG, JPEG, BMP and GIF, with as many channels as asked.
StoredImage decode_with_stb(std::string_view bytes, int channels);
bool is_16_bit_png(std::string_view bytes);

/// These give RGBA. Their libraries are opened at the first call, so that only those who read such
/// files need them.
StoredImage decode_webp(std::string_view bytes);
StoredImage decode_tiff(std::string_view bytes);
bool is_16_bit_tiff(std::string_view bytes);

}  // namespace offramp::io
