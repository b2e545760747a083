#include "tools/io/image.hpp"

#include <climits>
#include <memory>

#include "support/fail.hpp"
#include "tensor/storage.hpp"

// clang-tidy would spend its time on the decoder's own code.
#ifndef __clang_analyzer__
#define STB_IMAGE_IMPLEMENTATION
#endif
// At -O0, a pragma in fmt makes GCC choose intrinsics that only compile when optimised.
#ifndef NDEBUG
#define STBI_NO_SIMD
#endif
#define STBI_NO_STDIO
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#include <stb/stb_image.h>

namespace offramp::io {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view png_magic = "\x89PNG";
constexpr std::string_view jpeg_magic = "\xFF\xD8\xFF";

/// Zero where the bytes run out.
std::size_t number_at(std::string_view bytes, std::size_t at, std::size_t size,
                      bool big_endian = true) {
  std::size_t value = 0;
  for (std::size_t i = 0; i < size && at + size <= bytes.size(); ++i) {
    value = (value << 8) | static_cast<unsigned char>(bytes[at + (big_endian ? i : size - 1 - i)]);
  }
  return value;
}

/// The TIFF structure in a PNG's eXIf chunk or a JPEG's APP1 segment; empty if there is none.
std::string_view find_exif(std::string_view bytes) {
  if (bytes.starts_with(png_magic)) {
    for (std::size_t at = 8; at + 8 <= bytes.size(); at += 12 + number_at(bytes, at, 4)) {
      if (bytes.substr(at + 4, 4) == "eXIf") {
        return bytes.substr(at + 8, number_at(bytes, at, 4));
      }
    }
    return {};
  }
  for (std::size_t at = 2; at + 10 <= bytes.size() && bytes[at] == '\xFF';
       at += 2 + number_at(bytes, at + 2, 2)) {
    if (bytes[at + 1] == '\xE1' && bytes.substr(at + 4, 6) == "Exif\0\0"sv) {
      return bytes.substr(at + 10);
    }
  }
  return {};
}

/// EXIF's code, from 1 (upright) to 8.
std::size_t orientation_of(std::string_view exif) {
  constexpr std::size_t orientation_tag = 0x0112;
  constexpr std::size_t entry_size = 12;
  const bool big_endian = exif.starts_with("MM");
  const std::size_t directory = number_at(exif, 4, 4, big_endian);
  for (std::size_t i = 0; i < number_at(exif, directory, 2, big_endian); ++i) {
    const std::size_t entry = directory + 2 + (i * entry_size);
    if (number_at(exif, entry, 2, big_endian) == orientation_tag) {
      return number_at(exif, entry + 8, 2, big_endian);
    }
  }
  return 1;
}

Tensor flipped(const Tensor& image, int axis) {
  Strides strides = image.strides();
  strides[axis] = -strides[axis];
  return strided_view(image, (image.shape()[axis] - 1) * image.strides()[axis], image.shape(),
                      std::move(strides));
}

Tensor upright(Tensor image, std::size_t orientation) {
  if (orientation >= 5 && orientation <= 8) {
    image = transposed_view(image, {1, 0, 2});
    orientation -= 4;
  }
  if (orientation == 2 || orientation == 3) {
    image = flipped(image, 1);
  }
  return orientation == 3 || orientation == 4 ? flipped(image, 0) : image;
}

}  // namespace

bool is_image(std::string_view bytes) {
  return bytes.starts_with(png_magic) || bytes.starts_with(jpeg_magic);
}

bool is_16_bit_image(std::string_view bytes) {
  return bytes.size() <= INT_MAX &&
         stbi_is_16_bit_from_memory(reinterpret_cast<const stbi_uc*>(bytes.data()),
                                    static_cast<int>(bytes.size())) != 0;
}

Tensor decode_image(std::string_view bytes, int channels) {
  if (bytes.size() > INT_MAX) {
    throw InputError("cannot decode the image: the file is over 2 GB");
  }
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  const auto load = [&](const auto& decoder) -> void* {
    return decoder(reinterpret_cast<const stbi_uc*>(bytes.data()), static_cast<int>(bytes.size()),
                   &width, &height, &stored_channels, channels);
  };
  const bool is_16_bit = is_16_bit_image(bytes);
  const std::unique_ptr<void, decltype(&stbi_image_free)> pixels(
      is_16_bit ? load(stbi_load_16_from_memory) : load(stbi_load_from_memory), &stbi_image_free);
  if (!pixels) {
    const char* reason = stbi_failure_reason();
    fail<InputError>("cannot decode the image: {}", reason == nullptr ? "it is damaged" : reason);
  }
  const Tensor stored = Tensor::borrow(is_16_bit ? DType::UInt16 : DType::UInt8,
                                       {height, width, channels}, pixels.get());
  return upright(stored, orientation_of(find_exif(bytes))).clone();
}

}  // namespace offramp::io
