#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tensor/storage.hpp"

namespace offramp {
namespace {

/// One side of the innermost loop, in elements from the start of a buffer.
struct Row {
  std::byte* base;
  std::int64_t start;
  std::int64_t stride;

  std::int64_t at(std::int64_t i) const { return start + (i * stride); }
};

using RowCopy = void (*)(Row from, Row to, std::int64_t count);

template <std::int64_t size>
void copy_plain(Row from, Row to, std::int64_t count) {
  if (from.stride == 1 && to.stride == 1) {
    std::memcpy(to.base + (to.start * size), from.base + (from.start * size), count * size);
    return;
  }
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(to.base + (to.at(i) * size), from.base + (from.at(i) * size), size);
  }
}

template <int bits>
void copy_packed(Row from, Row to, std::int64_t count) {
  constexpr std::byte mask{(1U << bits) - 1};
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t from_bit = from.at(i) * bits;
    const std::int64_t to_bit = to.at(i) * bits;
    const std::byte element = (from.base[from_bit >> 3] >> (from_bit & 7)) & mask;
    std::byte& target = to.base[to_bit >> 3];
    target = (target & ~(mask << (to_bit & 7))) | (element << (to_bit & 7));
  }
}

void copy_strings(Row from, Row to, std::int64_t count) {
  const auto* source = reinterpret_cast<const std::string*>(from.base);
  auto* target = reinterpret_cast<std::string*>(to.base);
  for (std::int64_t i = 0; i < count; ++i) {
    target[to.at(i)] = source[from.at(i)];
  }
}

RowCopy row_copy_for(DType dtype) {
  if (dtype == DType::String) {
    return copy_strings;
  }
  switch (bit_width(dtype)) {
    case 2: return copy_packed<2>;
    case 4: return copy_packed<4>;
    case 8: return copy_plain<1>;
    case 16: return copy_plain<2>;
    case 32: return copy_plain<4>;
    case 64: return copy_plain<8>;
    default: return copy_plain<16>;
  }
}

std::byte* host_base(const Tensor& tensor) {
  return tensor.bytes() - ((Storage::offset(tensor) * bit_width(tensor.dtype())) >> 3);
}

}  // namespace

void copy_elements(const Tensor& from, const Tensor& to) {
  if (from.dtype() != to.dtype() || from.shape() != to.shape()) {
    fail<InputError>("cannot copy {}{} into {}{}", from.dtype(), bracketed(from.shape()),
                     to.dtype(), bracketed(to.shape()));
  }
  if (from.size() == 0) {
    return;
  }
  Shape shape = from.shape();
  std::array<Strides, 2> strides = {from.strides(), to.strides()};
  coalesce_axes(shape, strides);

  const RowCopy copy_row = row_copy_for(from.dtype());
  std::byte* const source = host_base(from);
  std::byte* const target = host_base(to);
  // A transpose goes in narrow bands, so that the lines it reads are still cached for the next row.
  constexpr std::int64_t narrow_band = 32;
  const bool transposes = shape.size() > 1 && strides[0].back() > 1 && contains(strides[0], 1);
  const std::int64_t band = transposes ? narrow_band : shape.back();
  Shape outer(shape.size() - 1, 0);
  const auto start = [&](const Tensor& tensor, const Strides& own, std::int64_t first) {
    return Storage::offset(tensor) + offset_of(outer, own) + (first * own.back());
  };
  for (std::int64_t first = 0; first < shape.back(); first += band) {
    std::ranges::fill(outer, 0);
    do {
      copy_row({source, start(from, strides[0], first), strides[0].back()},
               {target, start(to, strides[1], first), strides[1].back()},
               std::min(band, shape.back() - first));
    } while (next_index(outer, shape));
  }
}

}  // namespace offramp
