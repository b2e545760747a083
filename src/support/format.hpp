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

template <offramp::Printable T>
struct fmt::formatter<T> : fmt::formatter<fmt::string_view> {
  auto format(const T& value, fmt::format_context& context) const {
    const auto text = to_string(value);
    return fmt::formatter<fmt::string_view>::format({text.data(), text.size()}, context);
  }
};
