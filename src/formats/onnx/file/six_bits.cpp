#include "formats/onnx/file/six_bits.hpp"

#include "support/checked.hpp"

namespace offramp::onnx {

bool has_six_bits(DType dtype) {
  return dtype == DType::Float6E2M3 || dtype == DType::Float6E3M2;
}

std::int64_t six_bit_bytes(std::int64_t count) {
  return divide_up(checked_multiply(count, 3), 4);
}

Tensor unpack_six_bits(const Tensor& packed, DType dtype, const Shape& shape) {
  const std::byte* from = packed.bytes();
  const Tensor result(dtype, shape);
  std::byte* to = result.bytes();
  for (std::int64_t i = 0, count = result.size(); i < count; ++i) {
    const std::int64_t at = i * 6 / 8;
    const auto shift = static_cast<unsigned>(i * 6 % 8);
    const std::byte high = shift > 2 ? from[at + 1] << (8 - shift) : std::byte{0};
    to[i] = ((from[at] >> shift) | high) & std::byte{63};
  }
  return result;
}

std::string pack_six_bits(std::string_view elements) {
  std::string packed;
  unsigned pending = 0;
  unsigned bits = 0;
  for (const char element : elements) {
    pending |= (static_cast<unsigned char>(element) & 63U) << bits;
    bits += 6;
    if (bits >= 8) {
      packed.push_back(static_cast<char>(pending));
      pending >>= 8U;
      bits -= 8;
    }
  }
  if (bits > 0) {
    packed.push_back(static_cast<char>(pending));
  }
  return packed;
}

}  // namespace offramp::onnx
