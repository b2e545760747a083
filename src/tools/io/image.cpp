#include "tools/io/image.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include "support/fail.hpp"
#include "tensor/storage.hpp"
#include "tools/io/decoders.hpp"

namespace offramp::io {
namespace {

using namespace std::string_view_literals;

constexpr std::array stb_magics = {"\x89PNG"sv, "\xFF\xD8\xFF"sv, "GIF8"sv, "BM"sv};
/// Both byte orders, and the same for BigTIFF.
constexpr std::array tiff_magics = {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv};

bool starts_with_any(std::string_view bytes, std::span<const std::string_view> magics) {
  return std::ranges::any_of(magics, [&](std::string_view it) { return bytes.starts_with(it); });
}

bool is_webp(std::string_view bytes) {
  return bytes.starts_with("RIFF") && bytes.size() >= 12 && bytes.substr(8, 4) == "WEBP";
}

/// The luma of ITU-R BT.601, as Pillow and OpenCV take it.
template <class Sample>
Tensor grey_of(const Tensor& rgba) {
  Tensor grey(rgba.dtype(), {rgba.shape()[0], rgba.shape()[1], 1});
  const Sample* pixel = rgba.data<Sample>().data();
  for (Sample& luma : grey.data<Sample>()) {
    luma = ((299 * pixel[0]) + (587 * pixel[1]) + (114 * pixel[2]) + 500) / 1000;
    pixel += 4;
  }
  return grey;
}

StoredImage decode_stored(std::string_view bytes, int channels) {
  if (!is_webp(bytes) && !starts_with_any(bytes, tiff_magics)) {
    return decode_with_stb(bytes, channels);
  }
  StoredImage image = is_webp(bytes) ? decode_webp(bytes) : decode_tiff(bytes);
  if (channels > 1) {
    image.pixels = narrowed_view(image.pixels, 2, 0, channels);
  } else if (image.pixels.dtype() == DType::UInt8) {
    image.pixels = grey_of<std::uint8_t>(image.pixels);
  } else {
    image.pixels = grey_of<std::uint16_t>(image.pixels);
  }
  return image;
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
  return starts_with_any(bytes, stb_magics) || starts_with_any(bytes, tiff_magics) ||
         is_webp(bytes);
}

bool is_16_bit_image(std::string_view bytes) {
  return starts_with_any(bytes, tiff_magics) ? is_16_bit_tiff(bytes) : is_16_bit_png(bytes);
}

Tensor decode_image(std::string_view bytes, int channels) {
  try {
    const StoredImage stored = decode_stored(bytes, channels);
    return upright(stored.pixels, stored.orientation).contiguous();
  } catch (const Error& error) {
    fail<InputError>("cannot decode the image: {}", error.what());
  }
}

}  // namespace offramp::io
