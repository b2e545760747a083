#include "tools/quantize/samples.hpp"

#include <algorithm>
#include <cmath>

#include "formats/onnx/model.hpp"
#include "platform/file.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tools/io/image.hpp"
#include "tools/io/image_input.hpp"
#include "tools/io/npy.hpp"
#include "tools/io/npz.hpp"
#include "tools/quantize/weights.hpp"

namespace offramp::quantizer {
namespace {

namespace fs = std::filesystem;

std::string extension_of(const fs::path& path) {
  std::string extension = path.extension().string();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  return extension;
}

bool is_image_file(const fs::path& path) {
  return contains(std::to_array<std::string_view>(
                      {".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".gif"}),
                  extension_of(path));
}

bool is_deep_image(const fs::path& path) {
  try {
    return is_image_file(path) && io::is_16_bit_image(read_whole_file(path));
  } catch (...) {
    rethrow_with_context(path.string());
  }
}

Model load_preparer(const onnx::FilePtr& model, const Options& options,
                    const std::vector<fs::path>& files) {
  Options identity{.devices = {"cpu"},
                   .threads = 1,
                   .shapes = options.shapes,
                   .limits = options.limits,
                   .preprocess = options.preprocess};
  for (auto& [name, steps] : identity.preprocess) {
    if (std::ranges::any_of(files, is_deep_image)) {
      steps.dtype = DType::Float32;
    }
  }
  for (const onnx::PortDef& input : model->graph.inputs) {
    identity.outputs.emplace_back(input.name);
  }
  return load_document(onnx::as_document(model), identity);
}

/// A sample may leave out a first axis of size 1.
Value with_batch_axis(const Value& value, const ValueInfo& input) {
  if (!value.is_tensor() || !input.shape || value.tensor().rank() + 1 != input.shape->size()) {
    return value;
  }
  Shape shape = value.tensor().shape();
  shape.insert(shape.begin(), 1);
  return value.tensor().reshaped(shape);
}

/// An input's shape with sizes that suit a photo, which has the shape `whole` in the input's order.
/// Open sizes keep its proportions, and become multiples of what most networks divide an image by.
std::vector<Dimension> sized_for_photo(std::vector<Dimension> shape, const Shape& whole) {
  constexpr double longest_side = 640;
  constexpr std::int64_t stride = 32;
  const std::size_t first = shape.size() == 4 ? 1 : 0;
  double factor = std::min(1.0, longest_side / static_cast<double>(std::ranges::max(whole)));
  for (std::size_t axis = first; axis < shape.size(); ++axis) {
    // An axis of channels has its size already.
    if (const auto* size = std::get_if<std::int64_t>(&shape[axis]);
        size != nullptr && (*size > 4 || *size != whole[axis])) {
      factor = static_cast<double>(*size) / static_cast<double>(whole[axis]);
    }
  }
  for (std::size_t axis = first; axis < shape.size(); ++axis) {
    if (!std::holds_alternative<std::int64_t>(shape[axis])) {
      const std::int64_t scaled = std::llround(factor * static_cast<double>(whole[axis]));
      shape[axis] = whole[axis] <= 4 ? whole[axis] : std::max(scaled / stride * stride, stride);
    }
  }
  return shape;
}

bool has_fixed_size(const ValueInfo& image) {
  const auto is_fixed = [](const Dimension& size) { return size.index() == 0; };
  return image.shape && image.shape->size() >= 2 &&
         std::all_of(image.shape->begin() + (image.shape->size() == 4 ? 1 : 0), image.shape->end(),
                     is_fixed);
}

Tensor fitted_photo(std::string_view bytes, ValueInfo input) {
  if (input.shape && !has_fixed_size(input)) {
    const Shape whole = io::image_input(bytes, input, {}).shape();
    input.shape = sized_for_photo(input.shape.value(), whole);
  }
  return io::image_input(bytes, input, {.resize = input.shape ? Resizing::Crop : Resizing::None});
}

}  // namespace

SampleReader::SampleReader(const Calibration& calibration, const onnx::FilePtr& model,
                           const Options& options)
    : calibration_(&calibration),
      listing_(list_samples(calibration)),
      resizes_(std::ranges::any_of(
          options.preprocess,
          [](const auto& entry) { return entry.second.resize != Resizing::None; })),
      preparer_(load_preparer(model, options, files())) {}

SampleReader::Listing SampleReader::list_samples(const Calibration& calibration) {
  if (!std::holds_alternative<fs::path>(calibration.content)) {
    return {};
  }
  const auto& folder = std::get<fs::path>(calibration.content);
  Listing listing;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error);
       !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    const fs::path& path = entry->path();
    std::error_code ignored;
    if (path.filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (fs::is_directory(entry->symlink_status(ignored))) {
      continue;
    } else if (is_image_file(path) || extension_of(path) == ".npz" ||
               extension_of(path) == ".npy") {
      listing.files.push_back(path);
    } else {
      listing.skipped.push_back(path.lexically_relative(folder).string());
    }
  }
  if (error) {
    fail<InputError>("{}: cannot read the calibration folder: {}", folder.string(),
                     error.message());
  }
  if (listing.files.empty()) {
    fail<InputError>("{}: the calibration folder has no .npz, .npy or image files",
                     folder.string());
  }
  std::ranges::sort(listing.files);
  std::ranges::sort(listing.skipped);
  return listing;
}

std::optional<NamedValues> SampleReader::next() {
  name_ = count_ < std::ssize(files()) ? files()[count_].string()
                                       : fmt::format("calibration sample {}", count_);
  try {
    const std::optional<NamedValues> given = read();
    count_ += given ? 1 : 0;
    return given ? std::optional(prepare(*given)) : std::nullopt;
  } catch (const Error&) {
    rethrow_with_context(name_);
  }
}

std::optional<NamedValues> SampleReader::read() {
  if (const auto* reader = std::get_if<Calibration::Reader>(&calibration_->content)) {
    return *reader ? (*reader)() : std::nullopt;
  }
  if (const auto* samples = std::get_if<std::vector<NamedValues>>(&calibration_->content)) {
    return count_ < std::ssize(*samples) ? std::optional((*samples)[count_]) : std::nullopt;
  }
  return count_ < std::ssize(files()) ? std::optional(read_file(files()[count_])) : std::nullopt;
}

NamedValues SampleReader::read_file(const fs::path& path) const {
  if (extension_of(path) == ".npz") {
    NamedValues sample;
    for (auto& [name, tensor] : io::read_npz(path)) {
      sample.set(name, std::move(tensor));
    }
    return sample;
  }
  const std::string bytes = read_whole_file(path);
  if (extension_of(path) == ".npy") {
    return {{"", io::parse_npy(bytes)}};
  }
  if (preparer_.inputs().size() != 1) {
    fail<InputError>("the model has {} inputs, and an image can be only one",
                     preparer_.inputs().size());
  }
  const ValueInfo& input = preparer_.inputs().front();
  return {{input.name, resizes_ ? io::image_input(bytes, input, {}) : fitted_photo(bytes, input)}};
}

NamedValues SampleReader::prepare(const NamedValues& given) const {
  const std::vector<ValueInfo>& ports = preparer_.inputs();
  NamedValues inputs;
  for (const auto& [name, value] : given) {
    if (name.empty() && ports.size() != 1) {
      fail<InputError>("the model has {} inputs, so a sample must name them, as a .npz file does",
                       ports.size());
    }
    const auto port =
        name.empty() ? ports.begin() : std::ranges::find(ports, name, &ValueInfo::name);
    if (port == ports.end()) {
      inputs.set(name, value);
    } else {
      inputs.set(port->name, with_batch_axis(value, *port));
    }
  }
  NamedValues prepared = preparer_.run(inputs);
  for (const auto& [name, value] : prepared) {
    if (value.is_tensor() && is_float(value.tensor().dtype()) &&
        !is_finite(cast(value.tensor(), DType::Float32))) {
      fail<InputError>("input '{}' holds a NaN or an infinity", name);
    }
  }
  return prepared;
}

}  // namespace offramp::quantizer
