#include "cli/inputs.hpp"

#include <algorithm>
#include <random>

#include "io/file.hpp"
#include "io/image.hpp"
#include "io/npy.hpp"
#include "io/npz.hpp"
#include "ir/evaluation.hpp"
#include "onnx/tensor_file.hpp"
#include "support/fail.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"

namespace offramp::cli {
namespace {

std::optional<int> as_channels(const Dimension& size) {
  const auto* fixed = std::get_if<std::int64_t>(&size);
  return fixed != nullptr && (*fixed == 1 || *fixed == 3 || *fixed == 4)
             ? std::optional<int>(*fixed)
             : std::nullopt;
}

Tensor image_input(std::string_view bytes, const ValueInfo& input) {
  const std::vector<Dimension> shape = input.shape.value_or(std::vector<Dimension>(4, ""));
  if (shape.size() < 2 || shape.size() > 4) {
    fail<InputError>("an image needs an input of rank 2 to 4, but '{}' has rank {}", input.name,
                     shape.size());
  }
  const std::optional<int> first = shape.size() == 2 ? 1 : as_channels(shape[shape.size() - 3]);
  const std::optional<int> last = as_channels(shape.back());
  Tensor image = io::decode_image(bytes, first.value_or(last.value_or(3)));
  if (first || !last) {
    image = transposed_view(image, {2, 0, 1});
  }
  Shape sizes = image.shape();
  sizes.insert(sizes.begin(), 1);
  sizes.erase(sizes.begin(), sizes.end() - std::ssize(shape));
  return is_float(input.dtype) ? cast(image.reshaped(sizes), input.dtype) : image.reshaped(sizes);
}

Tensor read_tensor_file(const std::string& name, const std::string& path, const Model& model) {
  if (path.ends_with(".pb")) {
    return onnx::read_tensor(path);
  }
  const std::string bytes = io::read_file(path);
  if (io::is_npy(bytes)) {
    return io::parse_npy(bytes);
  }
  if (io::is_image(bytes)) {
    const auto input = std::find_if(model.inputs().begin(), model.inputs().end(),
                                    [&](const ValueInfo& info) { return info.name == name; });
    return image_input(bytes, input == model.inputs().end() ? ValueInfo() : *input);
  }
  if (!bytes.starts_with("PK")) {
    fail<InputError>("expected a .npy, .npz, .pb, PNG or JPEG file, found {}",
                     bytes.empty() ? "an empty one" : "something else");
  }
  const io::Archive archive = io::read_npz(path);
  for (const auto& [stored, tensor] : archive) {
    if (stored == name || archive.size() == 1) {
      return tensor;
    }
  }
  fail<InputError>("none of its {} arrays is named '{}'", archive.size(), name);
}

/// Names and paths may both hold '=', so the model's own names are tried first.
std::pair<std::string, std::string> split_argument(const std::string& text, const Model& model) {
  for (const ValueInfo& input : model.inputs()) {
    if (text.starts_with(input.name + "=")) {
      return {input.name, text.substr(input.name.size() + 1)};
    }
  }
  std::error_code ignored;
  const std::size_t equals = text.find('=');
  if (equals != std::string::npos && !std::filesystem::exists(text, ignored)) {
    return {text.substr(0, equals), text.substr(equals + 1)};
  }
  if (model.inputs().size() != 1) {
    fail<InputError>("the model has {} inputs, so say which this is: --input NAME={}",
                     model.inputs().size(), text);
  }
  return {model.inputs().front().name, text};
}

Tensor random_input(const ValueInfo& input, Shape shape) {
  ir::check_allocation(storage_size(DType::Float64, element_count(shape)), 0);
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): timings must be repeatable
  std::vector<double> values(element_count(shape), 1);
  // Ones are valid as token ids, masks and sizes alike.
  if (is_float(input.dtype)) {
    std::generate(values.begin(), values.end(), [&] { return random() * 0x1p-32; });
  }
  return from_doubles(input.dtype, std::move(shape), values);
}

}  // namespace

NamedValues read_inputs(const Request& request, const Model& model) {
  NamedValues inputs;
  for (const std::string& path : request.input_archives) {
    try {
      for (auto& [name, tensor] : io::read_npz(path)) {
        inputs.set(name, std::move(tensor));
      }
    } catch (...) {
      rethrow_with_context(path);
    }
  }
  for (const std::string& argument : request.input_files) {
    const auto [name, path] = split_argument(argument, model);
    try {
      inputs.set(name, read_tensor_file(name, path, model));
    } catch (...) {
      rethrow_with_context(path);
    }
  }
  return inputs;
}

void make_up_inputs(const Model& model, NamedValues& inputs) {
  constexpr std::int64_t open_size = 128;
  std::map<std::string, std::int64_t> sizes;
  for (const ValueInfo& input : model.inputs()) {
    const Value* given = inputs.find(input.name);
    for (int axis = 0; given != nullptr && input.shape && axis < std::ssize(*input.shape); ++axis) {
      const auto* name = std::get_if<std::string>(&(*input.shape)[axis]);
      if (name != nullptr && axis < given->tensor().rank()) {
        sizes[*name] = given->tensor().shape()[axis];
      }
    }
  }
  for (const ValueInfo& input : model.inputs()) {
    if (inputs.find(input.name) != nullptr || input.optional) {
      continue;
    }
    if (input.kind != Value::Kind::Tensor || !input.shape) {
      fail<InputError>("cannot make up input '{}', whose rank is open; use --input or --shape",
                       input.name);
    }
    Shape shape;
    for (const Dimension& size : *input.shape) {
      const auto* name = std::get_if<std::string>(&size);
      shape.push_back(name == nullptr
                          ? std::get<std::int64_t>(size)
                          : sizes.try_emplace(*name, shape.empty() ? 1 : open_size).first->second);
    }
    inputs.set(input.name, random_input(input, std::move(shape)));
  }
}

}  // namespace offramp::cli
