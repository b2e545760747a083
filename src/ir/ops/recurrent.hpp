#pragma once

#include <cmath>
#include <functional>

#include "ir/wire.hpp"

namespace offramp::ir {

/// A GRU's reset gate acts on the state before its product, or on the product.
enum class RecurrentKind : std::uint8_t { Plain, GruResetBefore, GruResetAfter, Lstm };
enum class Direction : std::uint8_t { Forward, Reverse, Both };

/// ONNX's RNN, GRU and LSTM with their default activations, and time as the first axis.
///
/// Gives the outputs [T, directions, B, H], and then each last state [directions, B, H]. A sequence
/// that has ended keeps its state, and gives zeros.
struct Recurrent {
  static constexpr std::string_view name = "Recurrent";
  static constexpr Traits traits = {.is_layer = true};
  /// The inputs, in ONNX's order and shapes. The lengths are Int64. From `Bias` on they are
  /// optional.
  enum Input : std::uint8_t { Data, Weights, Recurrence, Bias, Lengths, State, Memory, Peepholes };
  /// Applies the activation that ONNX lists at `position` for a direction.
  using Activate = std::function<Wire(int direction, int position, Wire x)>;

  RecurrentKind kind;
  Direction direction = Direction::Forward;
  /// Bounds what the gates' activations are given.
  double clip = HUGE_VAL;
  /// Whether an LSTM forgets as much as it admits.
  bool couples_gates = false;
  /// Whether an LSTM's product takes each sample's state `rounded_to_bytes`.
  bool rounds_state = false;

  int directions() const { return direction == Direction::Both ? 2 : 1; }
  bool runs_backwards(std::int64_t index) const {
    return index == 1 || direction == Direction::Reverse;
  }
  int gate_count() const {
    return kind == RecurrentKind::Plain ? 1 : kind == RecurrentKind::Lstm ? 4 : 3;
  }
  int state_count() const { return kind == RecurrentKind::Lstm ? 2 : 1; }

  /// The layer with any activations: one product for the inputs of all steps, and then a Loop.
  Wires spell_out(Wires inputs, const Activate& activate) const;

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  ValueIds expand(Builder& builder, const ValueIds& inputs) const;
  double flops(const Types& inputs, const Types& outputs) const;
};

/// `x` after DynamicQuantizeLinear and DequantizeLinear, with one range for what `axes` span.
Wire rounded_to_bytes(Wire x, const std::vector<int>& axes);

}  // namespace offramp::ir
