#pragma once

#include <string>
#include <string_view>

namespace offramp::io {

/// What is not valid becomes U+FFFD.
std::string to_utf8(std::u32string_view points);
std::u32string from_utf8(std::string_view text);

}  // namespace offramp::io
