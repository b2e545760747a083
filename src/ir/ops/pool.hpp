#pragma once

#include "ir/ops/window.hpp"

namespace offramp::ir {

enum class PoolKind : std::uint8_t { Max, Average, Sum };

std::string_view to_string(PoolKind kind);

/// Input: x [N, C, ...]. Padding never wins a maximum. Global pooling is a Reduce.
struct Pool {
  static constexpr std::string_view name = "Pool";
  static constexpr Traits traits = {.keeps_range = true};
  PoolKind kind;
  Window window;
  /// Adds a last window that hangs over the padded input, unless it would start past the data.
  /// Without it, only the first may hang over, by less than a stride, and that counts as padding.
  bool ceil_mode = false;
  /// Whether an average also counts the taps in the padding; those beyond it never count.
  bool count_padding = false;

  /// The padding after an axis of that size, with what a first window hangs over.
  Dim padding_after(int axis, const Dim& size) const;

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
  double flops(const Types& inputs, const Types& outputs) const;
};

/// Where the first maximum of each window lies, as an Int64 row-major position in the whole input.
struct ArgPool {
  static constexpr std::string_view name = "ArgPool";
  Window window;
  bool ceil_mode = false;

  void fields(Fields& fields) const;
  Types infer(Inference& inference) const;
  void evaluate(Evaluation& evaluation) const;
};

}  // namespace offramp::ir
