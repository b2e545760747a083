#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "offramp/export.hpp"

namespace offramp {

/// Element types, numbered as in ONNX. Types of 2 and 4 bits are packed, low bits first.
enum class DType : std::uint8_t {
  Undefined = 0,
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  String = 8,  ///< Elements are `std::string` objects.
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  Complex64 = 14,
  Complex128 = 15,
  BFloat16 = 16,
  Float8E4M3FN = 17,
  Float8E4M3FNUZ = 18,
  Float8E5M2 = 19,
  Float8E5M2FNUZ = 20,
  UInt4 = 21,
  Int4 = 22,
  Float4E2M1 = 23,
  Float8E8M0 = 24,
  UInt2 = 25,
  Int2 = 26,
  Float6E2M3 = 27,  ///< Each takes the low bits of a whole byte, as does the next.
  Float6E3M2 = 28,
};

/// The name that NumPy and ml_dtypes use, such as "float32".
OFFRAMP_API std::string_view to_string(DType dtype);

/// The storage one element takes.
OFFRAMP_API int bit_width(DType dtype);

/// The element type that the C++ type `T` stores.
template <class T>
constexpr DType dtype_of() {
  using Plain = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<Plain, float>) {
    return DType::Float32;
  } else if constexpr (std::is_same_v<Plain, double>) {
    return DType::Float64;
  } else if constexpr (std::is_same_v<Plain, bool>) {
    return DType::Bool;
  } else if constexpr (std::is_same_v<Plain, std::string>) {
    return DType::String;
  } else {
    static_assert(std::is_integral_v<Plain>, "no element type matches this C++ type");
    constexpr bool is_signed = std::is_signed_v<Plain>;
    switch (sizeof(Plain)) {
      case 1: return is_signed ? DType::Int8 : DType::UInt8;
      case 2: return is_signed ? DType::Int16 : DType::UInt16;
      case 4: return is_signed ? DType::Int32 : DType::UInt32;
      default: return is_signed ? DType::Int64 : DType::UInt64;
    }
  }
}

}  // namespace offramp
