#pragma once

#include "ir/builder.hpp"

// OpenVINO's kernels take it for granted that numbers are finite. Most ops pass NaN and infinity on
// all the same; these are spellings for those that do not.

namespace offramp::openvino {

/// The result of a node of fixed shape, spelled so that NaN and infinity go where ONNX has them.
/// `None` if they do already.
ir::ValueId spell_for_non_finite(ir::Builder& b, const ir::Node& node);

/// `x`, by way of a step that OpenVINO cannot move, fold or fuse any other op across.
ir::ValueId fenced(ir::Builder& b, ir::ValueId x);

}  // namespace offramp::openvino
