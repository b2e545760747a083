#pragma once

#include "backends/cpu/ops/lowering.hpp"
#include "backends/cpu/ops/overlap_add.hpp"
#include "ir/ops/conv.hpp"

// Transposed convolutions whose groups have too few outputs to fill a vector.

namespace offramp::cpu {

/// What every algorithm for a transposed convolution plans.
struct TransposedOperands {
  TransposedOperands(Planner& planner, const ir::Node& node, const ir::ConvTranspose& conv,
                     const Panels& panels, bool reads_planes = false)
      : geometry(conv.window, planner.bindings(), planner.shape(node.inputs[0]),
                 planner.shape(node.output())),
        channels(planner.shape(node.output())[1]),
        weights(panels),
        in(reads_planes
               ? Matrix{planner.dense_input(node.inputs[0])}
               : planner.matrix_input(node.inputs[0], channels_last(conv.window.rank() + 2))),
        bias(planner.dense_input(node.input(2))),
        out(planner.matrix_output(node.output(), channels_last(conv.window.rank() + 2))) {}

  WindowGeometry geometry;
  Index channels;
  Panels weights;
  Matrix in;
  Location bias;
  Matrix out;
};

/// Null unless the groups are known to be that narrow.
PlanFunction lower_narrow_conv_transpose(Lowering& lowering);

}  // namespace offramp::cpu
