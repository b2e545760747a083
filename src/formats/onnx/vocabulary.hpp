#pragma once

#include "formats/formulas.hpp"
#include "ir/ops/support.hpp"
#include "ir/wire.hpp"

// The names in which ONNX's ops are spelled out as formulas.

namespace offramp::onnx {

using formats::dim_of;
using formats::dims_of;
using ir::BinaryKind;
using ir::concat;
using ir::Detail;
using ir::ids_of;
using ir::is_half;
using ir::NotYetKnown;
using ir::require_count;
using ir::resolve_axes;
using ir::resolve_axis;
using ir::UnaryKind;
using ir::Wire;
using ir::Wires;
using ir::wires_of;

}  // namespace offramp::onnx
