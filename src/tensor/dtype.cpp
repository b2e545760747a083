#include "tensor/dtype.hpp"

#include <array>
#include <utility>

#include "support/checked.hpp"
#include "support/fail.hpp"

namespace offramp {
namespace {

enum class Family : std::uint8_t { Other, Float, Signed, Unsigned };

struct Traits {
  std::string_view name;
  int bits;
  Family family;
};

/// In the order of DType.
constexpr auto all_traits = std::to_array<Traits>({
    {"undefined", 0, Family::Other},
    {"float32", 32, Family::Float},
    {"uint8", 8, Family::Unsigned},
    {"int8", 8, Family::Signed},
    {"uint16", 16, Family::Unsigned},
    {"int16", 16, Family::Signed},
    {"int32", 32, Family::Signed},
    {"int64", 64, Family::Signed},
    {"string", 8 * sizeof(std::string), Family::Other},
    {"bool", 8, Family::Other},
    {"float16", 16, Family::Float},
    {"float64", 64, Family::Float},
    {"uint32", 32, Family::Unsigned},
    {"uint64", 64, Family::Unsigned},
    {"complex64", 64, Family::Other},
    {"complex128", 128, Family::Other},
    {"bfloat16", 16, Family::Float},
    {"float8_e4m3fn", 8, Family::Float},
    {"float8_e4m3fnuz", 8, Family::Float},
    {"float8_e5m2", 8, Family::Float},
    {"float8_e5m2fnuz", 8, Family::Float},
    {"uint4", 4, Family::Unsigned},
    {"int4", 4, Family::Signed},
    {"float4_e2m1fn", 4, Family::Float},
    {"float8_e8m0fnu", 8, Family::Float},
    {"uint2", 2, Family::Unsigned},
    {"int2", 2, Family::Signed},
    {"float6_e2m3fn", 8, Family::Float},
    {"float6_e3m2fn", 8, Family::Float},
});

const Traits& traits(DType dtype) {
  const auto position = static_cast<std::size_t>(dtype);
  return all_traits[position < all_traits.size() ? position : 0];
}

}  // namespace

std::string_view to_string(DType dtype) {
  return traits(dtype).name;
}

int bit_width(DType dtype) {
  return traits(dtype).bits;
}

bool is_float(DType dtype) {
  return traits(dtype).family == Family::Float;
}

bool is_integer(DType dtype) {
  return is_signed_integer(dtype) || traits(dtype).family == Family::Unsigned;
}

bool is_signed_integer(DType dtype) {
  return traits(dtype).family == Family::Signed;
}

bool is_plain(DType dtype) {
  return dtype != DType::String && bit_width(dtype) >= 8;
}

std::size_t storage_size(DType dtype, std::int64_t count) {
  const std::int64_t bytes = divide_up(checked_multiply(count, bit_width(dtype)), 8);
  if (!std::in_range<std::ptrdiff_t>(bytes)) {
    fail<ModelError>("{} bytes are needed at once, which is too many for 32-bit addresses", bytes);
  }
  return static_cast<std::size_t>(bytes);
}

DType parse_dtype(std::string_view name) {
  for (int code = 1; code < std::ssize(all_traits); ++code) {
    if (to_string(static_cast<DType>(code)) == name) {
      return static_cast<DType>(code);
    }
  }
  fail<InputError>("expected a dtype such as 'float32', found '{}'", name);
}

}  // namespace offramp
