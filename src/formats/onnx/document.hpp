#pragma once

#include "formats/document.hpp"
#include "formats/onnx/import.hpp"

namespace offramp::onnx {

/// Throws an UnsupportedError for a source in another format.
FilePtr read_source(const ModelSource& source, const Limits& limits);

/// Its weights are the initializers of the main graph, and the tensors of its Constant nodes.
formats::DocumentPtr as_document(FilePtr file);

}  // namespace offramp::onnx
