#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

#include "formats/onnx/model.hpp"

// From the structs of model.hpp to files. A model that was read can be copied, edited and written
// back; `ModelFile::keep` owns any new names. `reads` and `captures` need not be filled in. Nothing
// in this folder needs the importer, so a module that links it takes the writer alone.

namespace offramp::onnx {

/// The largest message that protobuf readers accept.
constexpr std::size_t max_message_bytes = 0x7FFF'FFFF;

/// An ONNX file in memory. Throws an UnsupportedError if it would exceed `max_message_bytes`.
std::string to_bytes(const ModelFile& model);
/// A TensorProto, as in the `.pb` files of ONNX's test data.
std::string to_bytes(const Tensor& tensor, Name name);

/// Writes text if the path ends in ".pbtxt". A model of more than `inline_limit` bytes keeps its
/// weights in a new file beside it: "PATH.data", or "PATH.1.data" if that is taken.
///
/// Throws an Error that names the path and the cause. A write that fails or is interrupted leaves
/// any model already there whole, even if it is the one being written.
void write_model(const ModelFile& model, const std::filesystem::path& path,
                 std::size_t inline_limit = max_message_bytes);

}  // namespace offramp::onnx
