#include "formats/onnx/file/foreign_formats.hpp"

#include <algorithm>
#include <array>

#include "support/fail.hpp"

namespace offramp::onnx {
namespace {

struct Signature {
  std::size_t offset;
  std::string_view magic;
  std::string_view description;
};

constexpr std::string_view pickle =
    "a Python pickle, such as a PyTorch checkpoint; export it first";

constexpr auto signatures = std::to_array<Signature>({
    {0, "version https://git-lfs", "a Git LFS pointer; fetch the real file with 'git lfs pull'"},
    {0, "PK\x03\x04",
     "a ZIP archive, such as a PyTorch or Keras file; unpack it, or export the model to ONNX"},
    {0, "\x80\x02", pickle},
    {0, "\x80\x03", pickle},
    {0, "\x80\x04", pickle},
    {0, "\x80\x05", pickle},
    {4, "ORTM", "a model in ONNX Runtime's own .ort format; use the .onnx file it was made from"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model; convert it first"},
    {0, "GGUF", "a GGUF model"},
    {0, "\x1f\x8b", "a gzip archive; unpack it first"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "ir_version:", "ONNX as protobuf text; save it in the binary form"},
    {8, "{\"", "a safetensors file, which holds weights but no graph"},
});

}  // namespace

void refuse_foreign_format(std::string_view bytes) {
  const auto refuse = [](std::string_view description) {
    fail<ModelError>("expected an ONNX or TFLite model, found {}", description);
  };
  if (bytes.empty()) {
    refuse("an empty file");
  }
  for (const Signature& signature : signatures) {
    if (bytes.size() > signature.offset &&
        bytes.substr(signature.offset).starts_with(signature.magic)) {
      refuse(signature.description);
    }
  }
  bytes.remove_prefix(std::min(bytes.find_first_not_of(" \t\r\n\xEF\xBB\xBF"), bytes.size()));
  if (bytes.starts_with('<')) {
    refuse("a web page (HTML or XML); download the raw file instead");
  }
  if (bytes.starts_with('{')) {
    refuse("JSON text, perhaps a configuration or a server's error message");
  }
}

}  // namespace offramp::onnx
