#include "tools/io/utf8.hpp"

#include <bit>
#include <cstdint>

namespace offramp::io {
namespace {

constexpr char32_t replacement = 0xFFFD;

bool is_valid(char32_t point) {
  return point <= 0x10FFFF && (point < 0xD800 || point > 0xDFFF);
}

}  // namespace

std::string to_utf8(std::u32string_view points) {
  std::string text;
  for (char32_t point : points) {
    point = is_valid(point) ? point : replacement;
    const int following = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    text +=
        static_cast<char>((following == 0 ? 0 : 0xFF80 >> following) | point >> (6 * following));
    for (int i = following - 1; i >= 0; --i) {
      text += static_cast<char>(0x80 | ((point >> (6 * i)) & 0x3F));
    }
  }
  return text;
}

std::u32string from_utf8(std::string_view text) {
  std::u32string points;
  for (std::size_t at = 0; at < text.size();) {
    const auto lead = static_cast<std::uint8_t>(text[at++]);
    const int length = std::countl_one(lead);
    char32_t point = lead & (0x7F >> length);
    int seen = 1;
    for (; seen < length && at < text.size() && (text[at] & 0xC0) == 0x80; ++seen) {
      point = (point << 6) | (text[at++] & 0x3F);
    }
    const bool whole = length == 0 || (length > 1 && length <= 4 && seen == length);
    points += whole && is_valid(point) ? point : replacement;
  }
  return points;
}

}  // namespace offramp::io
