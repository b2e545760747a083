#pragma once

#include <span>

#include "ir/builder.hpp"
#include "passes/quantized/group.hpp"

// The rewrites that make the ops of ops.hpp.

namespace offramp::graph_builder {

using passes::is_weight;

ir::Patch raise_dense(ir::Builder& b, const ir::Node& node);
ir::Patch raise_split(ir::Builder& b, const ir::Node& node);

/// At a Quantize: one of `ops` on dequantised values, and perhaps a Relu or a Clip after it.
ir::Patch raise_group(ir::Builder& b, const ir::Node& node, std::span<const std::string_view> ops);
/// A Quantize or Dequantize outside any group. Weights become floats.
ir::Patch raise_conversion(ir::Builder& b, const ir::Node& node);
/// For a view, among `ops`, of bytes that are quantised nearby: the same view as an op on integers.
std::optional<ir::Op> view_on_integers(const ir::Graph& graph, const ir::Node& node,
                                       std::span<const std::string_view> ops);

}  // namespace offramp::graph_builder
