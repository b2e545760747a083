#pragma once

#include <cstddef>
#include <cstdint>

#include "offramp/dtype.hpp"

namespace offramp {

/// Any real floating-point type, the narrow ones included.
bool is_float(DType dtype);
/// Signed or unsigned, of any width; not Bool.
bool is_integer(DType dtype);
bool is_signed_integer(DType dtype);
constexpr bool is_byte(DType dtype) {
  return dtype == DType::Int8 || dtype == DType::UInt8;
}
/// Whether elements are whole bytes that `memcpy` may move: no strings, nothing packed.
bool is_plain(DType dtype);

/// The inverse of `to_string`. Throws an InputError.
DType parse_dtype(std::string_view name);
/// The size of one element of a type that is not packed.
inline std::int64_t element_size(DType dtype) {
  return bit_width(dtype) / 8;
}
/// The bytes that `count` contiguous elements take. Throws on overflow.
std::size_t storage_size(DType dtype, std::int64_t count);

}  // namespace offramp
