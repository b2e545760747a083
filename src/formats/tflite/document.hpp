#pragma once

#include "formats/document.hpp"
#include "formats/tflite/model.hpp"

namespace offramp::tflite {

/// Its weights are the constant tensors of the subgraph that a run enters.
formats::DocumentPtr as_document(Model model);

}  // namespace offramp::tflite
