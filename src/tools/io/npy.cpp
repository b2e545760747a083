#include "tools/io/npy.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "support/checked.hpp"
#include "support/fail.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"
#include "tools/io/utf8.hpp"

namespace offramp::io {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

constexpr auto type_codes = std::to_array<std::pair<std::string_view, DType>>({
    {"f2", DType::Float16},
    {"f4", DType::Float32},
    {"f8", DType::Float64},
    {"b1", DType::Bool},
    {"i1", DType::Int8},
    {"i2", DType::Int16},
    {"i4", DType::Int32},
    {"i8", DType::Int64},
    {"u1", DType::UInt8},
    {"u2", DType::UInt16},
    {"u4", DType::UInt32},
    {"u8", DType::UInt64},
    {"c8", DType::Complex64},
    {"c16", DType::Complex128},
});

struct Header {
  /// Such as "f4" or "U12".
  std::string_view code;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
  std::string_view data;
};

/// What follows `'key':` in the header's dictionary.
std::string_view field(std::string_view dictionary, std::string_view key) {
  const std::size_t at = dictionary.find(fmt::format("'{}':", key));
  const std::size_t start =
      at == std::string_view::npos ? at : dictionary.find_first_not_of(' ', at + key.size() + 3);
  if (start == std::string_view::npos) {
    fail<InputError>("the .npy header has no '{}'", key);
  }
  return dictionary.substr(start);
}

std::int64_t parse_size(std::string_view& text) {
  std::int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || size < 0) {
    fail<InputError>("the .npy header is damaged: expected a size, found '{}'", text.substr(0, 20));
  }
  text.remove_prefix(end - text.data());
  return size;
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (;;) {
    text.remove_prefix(std::min(text.find_first_not_of("(, L"), text.size()));
    if (text.starts_with(')')) {
      return shape;
    }
    shape.push_back(parse_size(text));
  }
}

Header parse_header(std::string_view bytes) {
  if (!is_npy(bytes)) {
    throw InputError("it does not start as a .npy file does");
  }
  constexpr std::size_t length_at = 8;
  const std::size_t length_size = bytes.size() > magic.size() && bytes[magic.size()] == 1 ? 2 : 4;
  std::uint32_t length = 0;
  if (bytes.size() >= length_at + length_size) {
    std::memcpy(&length, bytes.data() + length_at, length_size);
  }
  if (bytes.size() < length_at + length_size + length) {
    throw InputError("the .npy file is cut off inside its header");
  }
  const std::string_view dictionary = bytes.substr(length_at + length_size, length);
  const std::string_view description = field(dictionary, "descr");
  if (!description.starts_with('\'') || description.size() < 3) {
    throw InputError("expected an array of numbers or strings, found one of records");
  }
  return {.code = description.substr(2, description.find('\'', 2) - 2),
          .big_endian = description[1] == '>',
          .fortran_order = field(dictionary, "fortran_order").starts_with("True"),
          .shape = parse_shape(field(dictionary, "shape")),
          .data = bytes.substr(length_at + length_size + length)};
}

/// The bytes of all elements, with each `word` of them in the host's byte order.
std::string native_bytes(const Header& header, std::int64_t element_size, std::int64_t word) {
  const std::int64_t needed = checked_multiply(element_count(header.shape), element_size);
  if (needed > std::ssize(header.data)) {
    fail<InputError>("the .npy file is cut off: expected {} bytes of data for shape {}, found {}",
                     needed, bracketed(header.shape), header.data.size());
  }
  std::string bytes(header.data.substr(0, needed));
  for (auto at = bytes.begin(); header.big_endian && at != bytes.end(); at += word) {
    std::reverse(at, at + word);
  }
  return bytes;
}

Tensor read_strings(const Header& header) {
  std::string_view digits = header.code.substr(1);
  const std::int64_t word = header.code.front() == 'U' ? 4 : 1;
  const std::int64_t size = checked_multiply(parse_size(digits), word);
  // Without data to bound it, the count could ask for any amount of memory.
  if (size == 0) {
    throw InputError("the .npy header is damaged: its strings have no length");
  }
  const std::string bytes = native_bytes(header, size, word);
  Tensor tensor(DType::String, {std::ssize(bytes) / size});
  const char* next = bytes.data();
  for (std::string& text : tensor.data<std::string>()) {
    if (word == 1) {
      text.assign(next, size);
    } else {
      std::u32string points(size / word, 0);
      std::memcpy(points.data(), next, size);
      text = to_utf8(points);
    }
    text.erase(text.find_last_not_of('\0') + 1);
    next += size;
  }
  return tensor;
}

Tensor read_numbers(const Header& header) {
  const auto* const entry =
      std::ranges::find_if(type_codes, [&](const auto& one) { return one.first == header.code; });
  if (entry == type_codes.end()) {
    fail<InputError>("expected an array of numbers or strings, found {}",
                     header.code.starts_with('O') ? "pickled Python objects"
                                                  : fmt::format("the type '{}'", header.code));
  }
  const std::int64_t size = element_size(entry->second);
  std::string bytes = native_bytes(header, size, header.code.front() == 'c' ? size / 2 : size);
  if (entry->second == DType::Bool) {
    std::ranges::replace_if(bytes, [](char byte) { return byte != 0; }, 1);
  }
  return Tensor::borrow(entry->second, {std::ssize(bytes) / size}, bytes.data()).clone();
}

/// The type code and the data.
std::pair<std::string, std::string> encode_strings(const Tensor& tensor) {
  std::vector<std::u32string> texts;
  std::size_t width = 1;
  for (const std::string& text : tensor.data<std::string>()) {
    width = std::max(width, texts.emplace_back(from_utf8(text)).size());
  }
  std::string data;
  for (std::u32string& text : texts) {
    text.resize(width);
    data.append(reinterpret_cast<const char*>(text.data()), width * sizeof(char32_t));
  }
  return {fmt::format("U{}", width), std::move(data)};
}

std::pair<std::string, std::string> encode_numbers(const Tensor& tensor) {
  const auto* const entry = std::ranges::find_if(
      type_codes, [&](const auto& one) { return one.second == tensor.dtype(); });
  if (entry == type_codes.end()) {
    const DType narrow = is_signed_integer(tensor.dtype()) ? DType::Int8 : DType::UInt8;
    return encode_numbers(cast(tensor, is_float(tensor.dtype()) ? DType::Float32 : narrow));
  }
  return {std::string(entry->first),
          std::string(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size())};
}

}  // namespace

bool is_npy(std::string_view bytes) {
  return bytes.starts_with(magic);
}

bool is_pickled_npy(std::string_view bytes) {
  return parse_header(bytes).code.starts_with('O');
}

Tensor parse_npy(std::string_view bytes) {
  try {
    const Header header = parse_header(bytes);
    const bool is_text = header.code.starts_with('U') || header.code.starts_with('S');
    const Tensor flat = is_text ? read_strings(header) : read_numbers(header);
    AxisOrder order = row_major(static_cast<int>(header.shape.size()));
    if (header.fortran_order) {
      std::ranges::reverse(order);
    }
    return strided_view(flat, 0, header.shape, dense_strides(header.shape, order)).contiguous();
  } catch (const ModelError& overflow) {
    throw InputError(overflow.what());
  }
}

std::string format_npy(const Tensor& tensor) {
  const Tensor dense = tensor.contiguous();
  const auto [code, data] =
      dense.dtype() == DType::String ? encode_strings(dense) : encode_numbers(dense);
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   code, join(dense.shape()), dense.rank() == 1 ? "," : "");
  constexpr std::int64_t prefix_size = 12;
  constexpr std::int64_t alignment = 64;
  header.resize(round_up(prefix_size + std::ssize(header) + 1, alignment) - prefix_size, ' ');
  header.back() = '\n';

  std::string bytes(magic);
  bytes += {2, 0};
  const auto length = static_cast<std::uint32_t>(header.size());
  bytes.append(reinterpret_cast<const char*>(&length), sizeof(length));
  return bytes + header + data;
}

}  // namespace offramp::io
