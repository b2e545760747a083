#pragma once

#include <optional>

#include "ir/op.hpp"

// The ops that legalisation makes, because vendors have them and the core does not.

namespace offramp::graph_builder {

/// A fully connected layer. Inputs: x [..., K], weights [N, K], an optional bias [N]. The last two
/// are constants, or dequantised ones.
struct Dense {
  static constexpr std::string_view name = "Dense";

  ir::Types infer(ir::Inference& inference) const;
};

/// Cuts an axis into `parts` outputs of one size.
struct Split {
  static constexpr std::string_view name = "Split";
  int axis;
  std::int64_t parts;

  void fields(ir::Fields& fields) const;
  ir::Types infer(ir::Inference& inference) const;
};

/// An integer `q` stands for `(q - zero_point) * scale`.
struct Affine {
  /// One, or one for each index of axis 0.
  std::vector<float> scales;
  std::int32_t zero_point = 0;

  friend bool operator==(const Affine&, const Affine&) = default;
};

/// `op` on the real numbers that integers stand for. A Cast in here quantises or dequantises.
///
/// The activations of one node are all Int8 or all UInt8, with one scale each. Weights have that
/// type too, or else are Int8 with a scale for each output and no zero point. A bias is Int32, in
/// units of the input's scale times the weights'.
struct OnIntegers {
  static constexpr std::string_view name = "OnIntegers";
  ir::Op op;
  /// None for a float.
  std::vector<std::optional<Affine>> inputs;
  std::optional<Affine> output;
  ir::Type result;

  void fields(ir::Fields& fields) const;
  ir::Types infer(ir::Inference& /*inference*/) const { return {result}; }
};

}  // namespace offramp::graph_builder
