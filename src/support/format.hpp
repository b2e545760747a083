#pragma once

#include <fmt/core.h>

#include <concepts>
#include <string>
#include <string_view>

namespace offramp {

/// Project types become printable by having a `to_string` overload in their own namespace.
template <class T>
concept Printable = (std::is_class_v<T> || std::is_enum_v<T>) && requires(const T& value) {
  { to_string(value) } -> std::convertible_to<std::string_view>;
};

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += fmt::format("{}{}", before, item);
    before = separator;
  }
  return text;
}

/// Prints a shape or any other list as "[1, 3, 224]".
template <class Range>
std::string bracketed(const Range& items) {
  return "[" + join(items) + "]";
}

}  // namespace offramp

/// Takes no format specification: those would need the heavy <fmt/format.h> everywhere.
template <offramp::Printable T>
struct fmt::formatter<T> {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const T& value, fmt::format_context& context) const {
    auto out = context.out();
    for (const char letter : to_string(value)) {
      *out++ = letter;
    }
    return out;
  }
};
