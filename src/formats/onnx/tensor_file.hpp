#pragma once

#include <filesystem>

#include "offramp/tensor.hpp"

namespace offramp::onnx {

/// Reads a serialised TensorProto, as in the `.pb` files of ONNX's test data. Throws an InputError
/// that says what is wrong; the caller adds the file's name.
Tensor read_tensor(const std::filesystem::path& path);

}  // namespace offramp::onnx
