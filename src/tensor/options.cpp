#include "offramp/options.hpp"

#include <array>

#include "support/fail.hpp"

namespace offramp {
namespace {

constexpr std::array<std::string_view, 3> fallback_words = {"allow", "warn", "forbid"};
constexpr std::array<std::string_view, 4> precision_words = {"fp32", "tf32", "fp16", "bf16"};
constexpr std::array<std::string_view, 4> resizing_words = {"none", "stretch", "crop", "letterbox"};

template <class Enum>
Enum parse(std::string_view word, std::span<const std::string_view> words, std::string_view what) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i] == word) {
      return static_cast<Enum>(i);
    }
  }
  fail<InputError>("{}: expected one of {}, found '{}'", what, join(words), word);
}

}  // namespace

std::string_view to_string(Fallback fallback) {
  return fallback_words.at(static_cast<std::size_t>(fallback));
}

std::string_view to_string(Precision precision) {
  return precision_words.at(static_cast<std::size_t>(precision));
}

Fallback parse_fallback(std::string_view word) {
  return parse<Fallback>(word, fallback_words, "fallback");
}

Precision parse_precision(std::string_view word) {
  return parse<Precision>(word, precision_words, "precision");
}

Resizing parse_resizing(std::string_view word) {
  return parse<Resizing>(word, resizing_words, "resize");
}

}  // namespace offramp
