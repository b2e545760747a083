#include "tools/cli/inputs.hpp"

#include <algorithm>
#include <random>

#include "formats/onnx/tensor_file.hpp"
#include "ir/evaluation.hpp"
#include "ir/preprocess.hpp"
#include "offramp/tools.hpp"
#include "platform/file.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tensor/convert.hpp"
#include "tensor/dtype.hpp"
#include "tensor/shape.hpp"
#include "tools/cli/progress.hpp"
#include "tools/io/image.hpp"
#include "tools/io/image_input.hpp"
#include "tools/io/npy.hpp"
#include "tools/io/npz.hpp"

namespace offramp::cli {
namespace {

using Ports = std::vector<ValueInfo>;

Tensor read_tensor_file(const std::string& name, const std::string& path, const Ports& ports,
                        const Preprocessing& fitting) {
  if (path.ends_with(".pb")) {
    return onnx::read_tensor(path);
  }
  const std::string bytes = read_whole_file(path);
  if (io::is_npy(bytes)) {
    return io::parse_npy(bytes);
  }
  if (io::is_image(bytes)) {
    const auto input =
        std::ranges::find_if(ports, [&](const ValueInfo& info) { return info.name == name; });
    return io::image_input(bytes, input == ports.end() ? ValueInfo() : *input, fitting);
  }
  if (!bytes.starts_with("PK")) {
    fail<InputError>("expected a .npy, .npz, .pb, PNG, JPEG, WebP, BMP, TIFF or GIF file, found {}",
                     bytes.empty() ? "an empty one" : "something else");
  }
  const io::Archive archive = io::read_npz(path, {name});
  for (const auto& [stored, tensor] : archive) {
    if (stored == name || archive.size() == 1) {
      return tensor;
    }
  }
  fail<InputError>("none of its {} arrays is named '{}'", archive.size(), name);
}

/// Names and paths may both hold '=', so the model's own names are tried first.
std::pair<std::string, std::string> split_argument(const std::string& text, const Ports& ports) {
  for (const ValueInfo& input : ports) {
    if (text.starts_with(input.name + "=")) {
      return {input.name, text.substr(input.name.size() + 1)};
    }
  }
  std::error_code ignored;
  const std::size_t equals = text.find('=');
  if (equals != std::string::npos && !std::filesystem::exists(text, ignored)) {
    return {text.substr(0, equals), text.substr(equals + 1)};
  }
  if (ports.size() != 1) {
    fail<InputError>("the model has {} inputs, so say which this is: --input NAME={}", ports.size(),
                     text);
  }
  return {ports.front().name, text};
}

Tensor random_input(const ValueInfo& input, Shape shape) {
  ir::check_allocation(storage_size(DType::Float64, element_count(shape)), 0);
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): timings must be repeatable
  std::vector<double> values(element_count(shape), 1);
  // Ones are valid as token ids, masks and sizes alike.
  if (is_float(input.dtype)) {
    std::ranges::generate(values, [&] { return random() * 0x1p-32; });
  }
  return from_doubles(input.dtype, std::move(shape), values);
}

/// The inputs as the model has them, before any preprocessing or pinning.
Ports own_inputs(const Request& request) {
  Options plain = request.options;
  plain.shapes.clear();
  plain.preprocess.clear();
  return offramp::inspect(request.model, plain).inputs;
}

void put_shapes_in_model_order(const Ports& ports, Options& options) {
  for (const ValueInfo& port : ports) {
    if (port.shape && options.shapes.contains(port.name) &&
        options.preprocess.contains(port.name)) {
      const auto declared = transformed<Dims>(*port.shape, [](const Dimension& size) {
        return size.index() == 0 ? Dim(std::get<std::int64_t>(size)) : Dim::unknown();
      });
      Shape& shape = options.shapes[port.name];
      shape = ir::in_model_order(shape, declared, options.preprocess[port.name]);
    }
  }
}

}  // namespace

Options options_of(const Request& request) {
  Options options = request.options;
  const bool has_files = !request.input_files.empty() || !request.input_archives.empty();
  if (!request.preprocesses && (has_files || request.image_steps.resize == Resizing::None)) {
    return options;
  }
  const Ports ports = own_inputs(request);
  for (const std::string& argument : request.input_files) {
    const auto [name, path] = split_argument(argument, ports);
    try {
      if (const std::string bytes = read_whole_file(path); io::is_image(bytes)) {
        Preprocessing& steps = options.preprocess[name] = request.image_steps;
        steps.dtype = io::is_16_bit_image(bytes) ? DType::Float32 : DType::UInt8;
        // It is resized as it is read, so that the model keeps its fixed shape.
        steps.resize = Resizing::None;
      }
    } catch (...) {
      rethrow_with_context(path);
    }
  }
  if (options.preprocess.empty() && !ports.empty()) {
    options.preprocess[ports.front().name] = request.image_steps;
  }
  return options;
}

Options options_in_model_order(const Request& request) {
  Options options = options_of(request);
  if (!options.shapes.empty() && !options.preprocess.empty()) {
    put_shapes_in_model_order(own_inputs(request), options);
  }
  return options;
}

Model load_model(const Request& request) {
  return with_progress("loading", [&] { return load(request.model, options_of(request)); });
}

NamedValues read_inputs(const Request& request, const Ports& ports) {
  NamedValues inputs;
  const auto names = transformed<std::vector<std::string>>(ports, &ValueInfo::name);
  for (const std::string& path : request.input_archives) {
    try {
      for (auto& [name, tensor] : io::read_npz(path, names)) {
        inputs.set(name, std::move(tensor));
      }
    } catch (...) {
      rethrow_with_context(path);
    }
  }
  for (const std::string& argument : request.input_files) {
    const auto [name, path] = split_argument(argument, ports);
    try {
      inputs.set(name, read_tensor_file(name, path, ports, request.image_steps));
    } catch (...) {
      rethrow_with_context(path);
    }
  }
  return inputs;
}

void make_up_inputs(const Ports& ports, NamedValues& inputs) {
  constexpr std::int64_t open_size = 128;
  std::map<std::string, std::int64_t> sizes;
  for (const ValueInfo& input : ports) {
    const Value* given = inputs.find(input.name);
    for (int axis = 0; given != nullptr && input.shape && axis < std::ssize(*input.shape); ++axis) {
      const auto* name = std::get_if<std::string>(&(*input.shape)[axis]);
      if (name != nullptr && axis < given->tensor().rank()) {
        sizes[*name] = given->tensor().shape()[axis];
      }
    }
  }
  for (const ValueInfo& input : ports) {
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
