#include "formats/tflite/file/custom_options.hpp"

// Parsing numbers by the C library keeps FlatBuffers header-only.
#define FLATBUFFERS_LOCALE_INDEPENDENT 0
#include <flatbuffers/flexbuffers.h>

#include <algorithm>

#include "support/ranges.hpp"

namespace offramp::tflite {
namespace {

using flexbuffers::Reference;

/// Options are a few numbers. Parts of a FlexBuffer may be shared, so the work to read one can grow
/// with the square of this.
constexpr std::size_t largest_flex_buffer = 1 << 14;

bool is_whole(const Reference& value) {
  return value.IsIntOrUint() || value.IsBool();
}

template <class Vector>
std::optional<AttributeValue> list_value(const Vector& vector) {
  std::vector<Reference> items;
  items.reserve(vector.size());
  for (std::size_t i = 0; i < vector.size(); ++i) {
    items.push_back(vector[i]);
  }
  if (std::ranges::all_of(items, is_whole)) {
    return transformed<std::vector<std::int64_t>>(items, &Reference::AsInt64);
  }
  if (std::ranges::all_of(items, &Reference::IsNumeric)) {
    return transformed<std::vector<double>>(items, &Reference::AsDouble);
  }
  if (std::ranges::all_of(items, &Reference::IsString)) {
    return transformed<std::vector<std::string>>(
        items, [](const Reference& item) { return item.AsString().str(); });
  }
  return std::nullopt;
}

std::optional<AttributeValue> attribute_value(const Reference& value) {
  if (is_whole(value)) {
    return value.AsInt64();
  }
  if (value.IsFloat()) {
    return value.AsDouble();
  }
  if (value.IsString()) {
    return value.AsString().str();
  }
  if (value.IsUntypedVector()) {
    return list_value(value.AsVector());
  }
  if (value.IsTypedVector()) {
    return list_value(value.AsTypedVector());
  }
  return value.IsFixedTypedVector() ? list_value(value.AsFixedTypedVector()) : std::nullopt;
}

}  // namespace

std::optional<Attributes> parse_custom_options(std::string_view bytes) {
  if (bytes.size() > largest_flex_buffer) {
    return std::nullopt;
  }
  // The copy is aligned, and ends in zeros because the verifier lets a key run to the very end.
  std::vector<std::uint8_t> copy(bytes.size() + sizeof(std::uint64_t), 0);
  std::ranges::copy(bytes, copy.begin());
  if (!flexbuffers::VerifyBuffer(copy.data(), bytes.size())) {
    return std::nullopt;
  }
  const Reference root = flexbuffers::GetRoot(copy.data(), bytes.size());
  if (!root.IsMap()) {
    return std::nullopt;
  }
  const flexbuffers::TypedVector keys = root.AsMap().Keys();
  const flexbuffers::Vector values = root.AsMap().Values();
  Attributes attributes;
  for (std::size_t i = 0; i < std::min(keys.size(), values.size()); ++i) {
    if (std::optional<AttributeValue> value = attribute_value(values[i])) {
      attributes.emplace(keys[i].AsKey(), *std::move(value));
    }
  }
  return attributes;
}

}  // namespace offramp::tflite
