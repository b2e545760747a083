#pragma once

#include "formats/onnx/model.hpp"
#include "offramp/custom_op.hpp"

// Ops and attributes as the public API gives them, in the form that a file has.

namespace offramp::onnx {

/// Copies of the texts that live as long as `file`.
Names keep_all(ModelFile& file, const std::vector<std::string>& texts);

/// Splits a name such as "com.example.Swirl" into the domain and the op type.
std::pair<Name, Name> split_op_name(Name name);

/// Attributes as the public API has them, for a node of `file`.
std::vector<Attribute> from_public(ModelFile& file, const offramp::Attributes& attributes);

}  // namespace offramp::onnx
