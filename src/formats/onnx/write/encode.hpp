#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "formats/onnx/model.hpp"

// Protobuf's two formats, for `write.cpp`.

namespace offramp::onnx {

/// Where a tensor's bytes lie outside the model.
struct ExternalPlace {
  std::string location;
  std::size_t offset;
};

struct EncodeOptions {
  /// Writes the commonest types as lists of numbers, which people can read as text.
  bool lists_numbers = false;
  /// If set, it is handed the bytes of each large tensor to store.
  std::function<ExternalPlace(std::string_view bytes)> store_outside = {};
};

/// The bytes that all the model's tensors take.
std::size_t weight_bytes(const ModelFile& model);
std::string encode(const ModelFile& model, const EncodeOptions& encoding);
std::string encode(const Tensor& tensor, Name name);
/// Prints an encoded ModelProto in the text format.
std::string print_encoded(std::string_view model);

}  // namespace offramp::onnx
