#include "tools/io/image_output.hpp"

#include <algorithm>
#include <cmath>

#include "support/fail.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

// clang-tidy would spend its time on the encoder's own code.
#ifndef __clang_analyzer__
#define STB_IMAGE_WRITE_IMPLEMENTATION
#endif
#define STBI_WRITE_NO_STDIO
#include <stb/stb_image_write.h>

namespace offramp::io {
namespace {

constexpr int jpeg_quality = 95;
constexpr std::int64_t longest_side = 65535;
/// stb counts bytes in an int.
constexpr std::int64_t most_samples = 1 << 29;

bool is_channel_count(std::int64_t size) {
  return size == 1 || size == 3 || size == 4;
}

/// As [H, W, C].
Tensor as_pixels(const Tensor& tensor) {
  Shape shape = tensor.shape();
  while (shape.size() > 3 && shape.front() == 1) {
    shape.erase(shape.begin());
  }
  if (shape.size() == 2) {
    shape.push_back(1);
    return tensor.reshaped(shape);
  }
  if (shape.size() != 3 || !(is_channel_count(shape[0]) || is_channel_count(shape[2]))) {
    fail<InputError>("expected one image with 1, 3 or 4 channels, found the shape {}",
                     bracketed(tensor.shape()));
  }
  const Tensor image = tensor.reshaped(shape);
  return is_channel_count(shape[0]) ? transposed_view(image, {1, 2, 0}) : image;
}

EncodedImage with_range_of(const std::vector<double>& values, DType dtype) {
  if (std::ranges::any_of(values, [](double value) { return std::isnan(value); })) {
    throw InputError("an image cannot hold NaN");
  }
  const auto [least, most] = std::ranges::minmax(values);
  if (is_integer(dtype) && (least < 0 || most > 255)) {
    fail<InputError>("an image holds integers from 0 to 255, but these run from {} to {}", least,
                     most);
  }
  // Networks overshoot their range a little.
  if (is_integer(dtype) || most > 2) {
    return {};
  }
  return {"", least < -0.5 ? -1.0 : 0.0, 1};
}

void append_encoded(void* bytes, void* data, int size) {
  static_cast<std::string*>(bytes)->append(static_cast<const char*>(data), size);
}

}  // namespace

bool can_encode_image(std::string_view extension) {
  return extension == ".png" || extension == ".jpg" || extension == ".jpeg" || extension == ".bmp";
}

EncodedImage encode_image(const Tensor& tensor, std::string_view extension) {
  const DType dtype = tensor.dtype();
  if (!is_float(dtype) && !is_integer(dtype) && dtype != DType::Bool) {
    fail<InputError>("an image cannot hold values of type {}", dtype);
  }
  const Tensor pixels = as_pixels(tensor);
  const Shape& shape = pixels.shape();
  if (pixels.size() == 0 || pixels.size() > most_samples ||
      std::ranges::max(shape) > longest_side) {
    fail<InputError>("cannot write an image of {}x{}", shape[1], shape[0]);
  }
  const std::vector<double> values = to_doubles(pixels);
  EncodedImage image = with_range_of(values, dtype);
  std::vector<std::uint8_t> levels(values.size());
  std::ranges::transform(values, levels.begin(), [&](double value) {
    const double share = (value - image.black) / (image.white - image.black);
    return static_cast<std::uint8_t>(std::lround(255 * std::clamp(share, 0.0, 1.0)));
  });
  const auto write = [&](const auto& encoder, auto... more) {
    return encoder(append_encoded, &image.bytes, shape[1], shape[0], shape[2], levels.data(),
                   more...);
  };
  const int done = extension == ".png"   ? write(stbi_write_png_to_func, 0)
                   : extension == ".bmp" ? write(stbi_write_bmp_to_func)
                                         : write(stbi_write_jpg_to_func, jpeg_quality);
  if (done == 0) {
    throw InputError("cannot encode the image");
  }
  return image;
}

}  // namespace offramp::io
