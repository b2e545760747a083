#include <algorithm>
#include <cctype>
#include <cstdio>

#include "support/fail.hpp"
#include "tools/cli/inputs.hpp"
#include "tools/cli/outputs.hpp"
#include "tools/cli/progress.hpp"
#include "tools/cli/summary.hpp"
#include "tools/io/image_output.hpp"
#include "tools/io/npy.hpp"
#include "tools/io/npz.hpp"

namespace offramp::cli {
namespace {

/// A sequence becomes NAME/0, NAME/1, ...; a map becomes NAME/keys and NAME/values.
void flatten(const std::string& name, const Value& value, io::Archive& archive) {
  if (value.is_tensor()) {
    archive.emplace_back(name, value.tensor());
  } else if (value.kind() == Value::Kind::Map) {
    archive.emplace_back(name + "/keys", value.keys());
    archive.emplace_back(name + "/values", value.values());
  } else if (value.kind() == Value::Kind::Sequence) {
    for (std::size_t i = 0; i < value.elements().size(); ++i) {
      flatten(fmt::format("{}/{}", name, i), value.elements()[i], archive);
    }
  }
}

/// The extension, in lower case. Throws unless it is one that `run` writes.
std::string output_format(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension().string();
  std::ranges::transform(extension, extension.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  if (extension != ".npz" && extension != ".npy" && !io::can_encode_image(extension)) {
    fail<InputError>("{}: expected a name that ends in .npz, .npy, .png, .jpg or .bmp", path);
  }
  return extension;
}

void save_outputs(const std::string& path, const std::string& format, const io::Archive& outputs) {
  io::EncodedImage image;
  try {
    if (format == ".npz") {
      io::write_npz(path, outputs);
      return;
    }
    if (outputs.size() != 1) {
      fail<InputError>("it holds one array, but there are {}; use .npz, or pick one with --outputs",
                       outputs.size());
    }
    if (format != ".npy") {
      image = io::encode_image(outputs.front().second, format);
    }
  } catch (...) {
    rethrow_with_context(path);
  }
  save(path, format == ".npy" ? io::format_npy(outputs.front().second) : image.bytes);
  if (image.white == 1) {
    std::fprintf(stderr, "offramp: in the image, %g is black and 1 is white\n", image.black);
  }
}

}  // namespace

void run(const Request& request) {
  protect_inputs(request, {request.output_file});
  const std::string format = request.output_file.empty() ? "" : output_format(request.output_file);
  const std::vector<std::string> labels = read_labels(request.labels_file);
  const Model model = load_model(request);
  io::Archive outputs;
  const NamedValues inputs = read_inputs(request, model.inputs());
  for (const auto& [name, value] : with_progress("running", [&] { return model.run(inputs); })) {
    flatten(name, value, outputs);
  }
  if (!format.empty()) {
    save_outputs(request.output_file, format, outputs);
  }
  print_summary(request, outputs, labels);
}

}  // namespace offramp::cli
