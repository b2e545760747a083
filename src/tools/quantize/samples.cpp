#include "tools/quantize/samples.hpp"

#include <algorithm>

#include "formats/onnx/model.hpp"
#include "platform/file.hpp"
#include "support/fail.hpp"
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

std::vector<fs::path> list_samples(const Calibration& calibration) {
  if (!std::holds_alternative<fs::path>(calibration.content)) {
    return {};
  }
  const auto& folder = std::get<fs::path>(calibration.content);
  constexpr auto known = std::to_array<std::string_view>({".npz", ".npy", ".png", ".jpg", ".jpeg"});
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const bool is_hidden = entry->path().filename().string().starts_with('.');
    if (!is_hidden && std::ranges::count(known, extension_of(entry->path())) > 0) {
      files.push_back(entry->path());
    }
  }
  if (error) {
    fail<InputError>("{}: cannot read the calibration folder: {}", folder.string(),
                     error.message());
  }
  if (files.empty()) {
    fail<InputError>("{}: the calibration folder has no .npz, .npy, PNG or JPEG files",
                     folder.string());
  }
  std::ranges::sort(files);
  return files;
}

bool is_16_bit_png(const fs::path& path) {
  try {
    return extension_of(path) == ".png" && io::is_16_bit_image(read_whole_file(path));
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
    if (std::ranges::any_of(files, is_16_bit_png)) {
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

bool has_fixed_size(const ValueInfo& image) {
  const auto is_fixed = [](const Dimension& size) { return size.index() == 0; };
  return image.shape && image.shape->size() >= 2 &&
         std::all_of(image.shape->begin() + (image.shape->size() == 4 ? 1 : 0), image.shape->end(),
                     is_fixed);
}

}  // namespace

SampleReader::SampleReader(const Calibration& calibration, const onnx::FilePtr& model,
                           const Options& options)
    : calibration_(&calibration),
      files_(list_samples(calibration)),
      preparer_(load_preparer(model, options, files_)) {}

std::optional<NamedValues> SampleReader::next() {
  name_ = count_ < std::ssize(files_) ? files_[count_].string()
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
  return count_ < std::ssize(files_) ? std::optional(read_file(files_[count_])) : std::nullopt;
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
  const Resizing resize = has_fixed_size(input) ? Resizing::Crop : Resizing::None;
  return {{input.name, io::image_input(bytes, input, {.resize = resize})}};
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
