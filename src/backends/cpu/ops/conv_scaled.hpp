#pragma once

#include <optional>

#include "backends/cpu/ops/lowering.hpp"

namespace offramp::cpu {

/// A pointwise convolution of an image whose channels were each multiplied by one number, as
/// squeeze and excitation does. On a large image it is cheaper to multiply the weights.
struct ScaledConv {
  ir::ValueId image;
  /// [N, C, 1, ...]
  ir::ValueId factors;
};

/// The ScaledConv that starts with this multiplication, if there is one.
std::optional<ScaledConv> find_scaled_conv(const ir::Graph& graph, const ir::Node& product);

/// Lowers both nodes as one, whose inputs are stored in `inputs`.
PlanFunction lower_scaled_conv(const ScaledConv& scaled, Lowering& conv, ir::ValueIds& inputs);

}  // namespace offramp::cpu
