#include "tools/io/image_input.hpp"

#include <cmath>

#include "offramp/graph.hpp"
#include "support/fail.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"
#include "tools/io/image.hpp"

namespace offramp::io {
namespace {

std::optional<int> as_channels(const Dimension& size) {
  const auto* fixed = std::get_if<std::int64_t>(&size);
  return fixed != nullptr && (*fixed == 1 || *fixed == 3 || *fixed == 4)
             ? std::optional<int>(*fixed)
             : std::nullopt;
}

/// As preprocessing does it on a device.
Tensor scaled(const Tensor& image, const Shape& size, const Preprocessing& fitting) {
  const Shape& shape = image.shape();
  const Preprocessing steps{.dtype = image.dtype(),
                            .resize = fitting.resize,
                            .pad = fitting.pad * (image.dtype() == DType::UInt16 ? 257 : 1),
                            .antialias = fitting.antialias};
  Graph graph;
  graph.add_input("image", DType::Float32, {1, shape[2], size[0], size[1]});
  graph.add_output(graph.add_node("Transpose", {"image"}, {"scaled"},
                                  {{"perm", std::vector<std::int64_t>{0, 2, 3, 1}}}));
  const NamedValues outputs =
      load(graph, {.devices = {"cpu"}, .preprocess = {{"image", steps}}})
          .run({{"image", image.reshaped({1, shape[0], shape[1], shape[2]})}});
  return cast(outputs.at("scaled").tensor(), image.dtype()).reshaped({size[0], size[1], shape[2]});
}

Tensor resized(const Tensor& image, const Dimension* axes, const std::string& name,
               const Preprocessing& fitting) {
  const auto* height = std::get_if<std::int64_t>(&axes[0]);
  const auto* width = std::get_if<std::int64_t>(&axes[1]);
  const bool is_fixed = height != nullptr && width != nullptr && *height > 0 && *width > 0;
  if (!is_fixed && fitting.resize != Resizing::None) {
    fail<InputError>("--resize needs a size, but that of '{}' is open; give it with --shape", name);
  }
  if (!is_fixed || (image.shape()[0] == *height && image.shape()[1] == *width)) {
    return image;
  }
  if (fitting.resize == Resizing::None) {
    fail<InputError>("input '{}': expected an image of {}x{}, found {}x{}; --resize makes it fit",
                     name, *width, *height, image.shape()[1], image.shape()[0]);
  }
  return scaled(image, {*height, *width}, fitting);
}

/// Brings 16-bit samples to the range of 8-bit ones: 65535 becomes 255.
Tensor in_8_bit_range(const Tensor& image, DType wanted) {
  std::vector<double> values = to_doubles(image);
  for (double& value : values) {
    value = is_float(wanted) ? value / 257 : std::round(value / 257);
  }
  return from_doubles(is_float(wanted) ? wanted : DType::UInt8, image.shape(), values);
}

}  // namespace

Tensor image_input(std::string_view bytes, const ValueInfo& input, const Preprocessing& fitting) {
  const std::vector<Dimension> shape = input.shape.value_or(std::vector<Dimension>(4, ""));
  if (shape.size() < 2 || shape.size() > 4) {
    fail<InputError>("an image needs an input of rank 2 to 4, but '{}' has rank {}", input.name,
                     shape.size());
  }
  const std::optional<int> first = shape.size() == 2 ? 1 : as_channels(shape[shape.size() - 3]);
  const std::optional<int> last = as_channels(shape.back());
  const bool channels_first = first || !last;
  Tensor image = resized(decode_image(bytes, first.value_or(last.value_or(3))),
                         &shape[shape.size() - (channels_first ? 2 : 3)], input.name, fitting);
  if (image.dtype() == DType::UInt16) {
    image = in_8_bit_range(image, input.dtype);
  }
  if (channels_first) {
    image = transposed_view(image, {2, 0, 1});
  }
  Shape sizes = image.shape();
  sizes.insert(sizes.begin(), 1);
  sizes.erase(sizes.begin(), sizes.end() - std::ssize(shape));
  return is_float(input.dtype) ? cast(image.reshaped(sizes), input.dtype) : image.reshaped(sizes);
}

}  // namespace offramp::io
