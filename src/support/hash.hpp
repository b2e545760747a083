#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace offramp {

/// A 128-bit hash: wide enough to stand for the thing hashed. It is not cryptographic.
struct Fingerprint {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  friend auto operator<=>(const Fingerprint&, const Fingerprint&) = default;
};

Fingerprint fingerprint(std::string_view bytes);

/// Appends the bytes of a value without padding to a key under construction.
template <class T>
  requires std::is_trivially_copyable_v<T>
void append_bytes(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

}  // namespace offramp
