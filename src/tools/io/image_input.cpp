#include "tools/io/image_input.hpp"

#include <algorithm>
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

/// The largest part in the middle of the image that has the proportions of `size`.
Tensor cropped(Tensor image, const Shape& size) {
  const double scale = std::min(static_cast<double>(image.shape()[0]) / size[0],
                                static_cast<double>(image.shape()[1]) / size[1]);
  for (const int axis : {0, 1}) {
    const std::int64_t whole = image.shape()[axis];
    const auto length = std::clamp<std::int64_t>(std::llround(size[axis] * scale), 1, whole);
    image = narrowed_view(image, axis, (whole - length) / 2, length);
  }
  return image;
}

/// Bilinear with antialiasing, which is how most models' training images were scaled.
Tensor scaled(const Tensor& image, const Shape& size) {
  const Shape& shape = image.shape();
  Graph graph;
  graph.add_input("image", image.dtype(), {shape.begin(), shape.end()});
  graph.add_constant("size", Tensor::of<std::int64_t>({3}, {size[0], size[1], shape[2]}));
  graph.add_node("Cast", {"image"}, {"real"}, {{"to", static_cast<std::int64_t>(DType::Float32)}});
  graph.add_node("Resize", {"real", "", "", "size"}, {"scaled"},
                 {{"mode", "linear"}, {"antialias", 1}, {"exclude_outside", 1}});
  graph.add_output(graph.add_node("Round", {"scaled"}, {"rounded"}));
  const NamedValues outputs = load(graph, {.devices = {"cpu"}}).run({{"image", image}});
  return cast(outputs.at("rounded").tensor(), image.dtype());
}

Tensor resized(const Tensor& image, const Dimension* axes, const std::string& name, Resize resize) {
  const auto* height = std::get_if<std::int64_t>(&axes[0]);
  const auto* width = std::get_if<std::int64_t>(&axes[1]);
  const bool is_fixed = height != nullptr && width != nullptr && *height > 0 && *width > 0;
  if (!is_fixed && resize != Resize::None) {
    fail<InputError>("--resize needs a size, but that of '{}' is open; give it with --shape", name);
  }
  if (!is_fixed || (image.shape()[0] == *height && image.shape()[1] == *width)) {
    return image;
  }
  if (resize == Resize::None) {
    fail<InputError>("input '{}': expected an image of {}x{}, found {}x{}; --resize makes it fit",
                     name, *width, *height, image.shape()[1], image.shape()[0]);
  }
  const Shape size = {*height, *width};
  return scaled(resize == Resize::Crop ? cropped(image, size) : image, size);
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

Tensor image_input(std::string_view bytes, const ValueInfo& input, Resize resize) {
  const std::vector<Dimension> shape = input.shape.value_or(std::vector<Dimension>(4, ""));
  if (shape.size() < 2 || shape.size() > 4) {
    fail<InputError>("an image needs an input of rank 2 to 4, but '{}' has rank {}", input.name,
                     shape.size());
  }
  const std::optional<int> first = shape.size() == 2 ? 1 : as_channels(shape[shape.size() - 3]);
  const std::optional<int> last = as_channels(shape.back());
  const bool channels_first = first || !last;
  Tensor image = resized(decode_image(bytes, first.value_or(last.value_or(3))),
                         &shape[shape.size() - (channels_first ? 2 : 3)], input.name, resize);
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
