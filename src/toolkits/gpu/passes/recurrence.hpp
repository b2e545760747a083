#pragma once

#include <optional>
#include <string>

#include "ir/ops/recurrent.hpp"
#include "offramp/options.hpp"

namespace offramp::gpu {

/// The steps of an `ir::Recurrent`, once its inputs have been multiplied by their weights.
///
/// Gives [T + states, directions, B, H]: the output of each step, and then each last state.
struct Recurrence {
  static constexpr std::string_view name = "gpu.Recurrence";
  /// `Projected` is [T, B, directions, gates * H], and includes the biases. `ResetBias`, of
  /// [directions, H], is the one that a GruResetAfter cannot add beforehand. The others are as for
  /// the layer. From `ResetBias` on they are optional.
  enum Input : std::uint8_t { Projected, Weights, ResetBias, Lengths, State, Memory, Peepholes };

  ir::Recurrent layer;
  /// What the weights may be rounded to.
  DType factor_type;

  void fields(ir::Fields& fields) const {
    layer.fields(fields);
    fields("factor_type", factor_type);
  }
  ir::Types infer(ir::Inference& inference) const;
};

/// Why the layer is better run as the Loop that it expands to.
std::optional<std::string> refuse_recurrent(const ir::Graph& graph, const ir::Node& node);

/// Turns each `ir::Recurrent` into one product for all steps and directions, and a Recurrence.
void split_recurrent_layers(ir::Graph& graph, Precision precision);

}  // namespace offramp::gpu
