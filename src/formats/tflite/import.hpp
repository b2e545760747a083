#pragma once

#include "formats/declared_port.hpp"
#include "formats/import_options.hpp"
#include "formats/tflite/model.hpp"

namespace offramp::tflite {

/// These and `import_model` are as `formats::Document` describes them. The file's own ports come
/// first, and then those of its states.
std::vector<formats::DeclaredPort> declared_inputs(const Model& model);
std::vector<formats::DeclaredPort> declared_outputs(const Model& model);

ir::Graph import_model(const Model& model, const formats::ImportOptions& options);

}  // namespace offramp::tflite
