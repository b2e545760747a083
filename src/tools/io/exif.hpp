#pragma once

#include <cstddef>
#include <string_view>

namespace offramp::io {

/// The EXIF data in a PNG's eXIf chunk or a JPEG's APP1 segment; empty if there is none.
std::string_view find_exif(std::string_view file);

/// EXIF's code, from 1 (upright) to 8.
std::size_t orientation_of(std::string_view exif);

}  // namespace offramp::io
