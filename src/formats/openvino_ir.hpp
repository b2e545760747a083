#pragma once

#include "formats/document.hpp"

// OpenVINO's own format, which only OpenVINO reads and runs.

namespace offramp::formats {

/// By its name, which ends in ".xml".
bool is_openvino_ir(const ModelSource& source);

[[noreturn]] void refuse_to_look_into_openvino_ir();

/// `graph` is what the back end has made of the file.
DocumentPtr openvino_ir_document(ir::Graph graph);

}  // namespace offramp::formats
