#include "formats/onnx/tensor_file.hpp"

#include "formats/onnx/file/origin.hpp"
#include "formats/onnx/file/tensor_reader.hpp"
#include "offramp/error.hpp"

namespace offramp::onnx {
namespace {

Tensor parse_tensor(const std::filesystem::path& path) {
  Origin origin(path);
  try {
    Tensor tensor = TensorReader(origin, 0).read(origin.message()).tensor.clone();
    origin.require_unchanged();
    return tensor;
  } catch (...) {
    rethrow_wire_error();
  }
}

}  // namespace

Tensor read_tensor(const std::filesystem::path& path) {
  try {
    return parse_tensor(path);
  } catch (const ModelError& error) {
    throw InputError(error.what());
  }
}

}  // namespace offramp::onnx
