#pragma once

#include <array>
#include <optional>
#include <vector>

#include "backends/cpu/kernels/kernels.hpp"
#include "ir/scalar_expr.hpp"
#include "support/function_ref.hpp"

namespace offramp::cpu {

/// A block of one input of a formula. Strides count elements.
struct FormulaInput {
  const std::byte* data = nullptr;
  DType dtype = DType::Float32;
  Index row_stride = 0;
  Index column_stride = 1;
};

/// A block of a formula's result, and where its inputs are.
struct FormulaBlock {
  FunctionRef<FormulaInput(int input)> input;
  std::byte* out;
  Index out_stride;
  Index rows;
  Index columns;
};

/// The kernel that makes floats of this type; null if there is none.
Conversions::Widen widener_for(const Conversions& conversions, DType dtype);

/// A float32 ScalarExpr as a list of vector kernels, run a piece at a time in the first-level
/// cache. The well-known activations are one kernel each.
class Formula {
 public:
  /// None if the expression computes in other types than float32 and bool, casts apart. If
  /// `first_input` is given, that step is not computed but read from input 0.
  static std::optional<Formula> compile(const ir::ScalarExpr& expr, const Kernels& kernels,
                                        ir::ScalarExpr::Ref first_input = -1);

  /// Roughly, in copies of an element.
  Index cost() const { return static_cast<Index>(instructions_.size()) * 2; }

  /// The result may overwrite an input that has the same strides.
  void run(const FormulaBlock& block) const;

 private:
  friend class FormulaCompiler;
  class Piece;

  struct Operand {
    enum class Kind : std::uint8_t { None, Input, Constant, Slot };
    Kind kind = Kind::None;
    int index = 0;
  };
  struct Instruction {
    MapFunction function;
    std::array<Operand, 3> operands;
    /// Unused by the last instruction, which writes the result.
    int slot;
  };

  /// The room on the stack for intermediate values, in floats.
  static constexpr Index stack_floats = 6144;
  /// The first slots take inputs that must be gathered, one for each operand.
  static constexpr int gather_slots = 3;

  const Conversions* conversions_ = nullptr;
  bool gives_float16_ = false;
  /// Whether the result is input 0 as floats.
  bool only_converts_ = false;
  std::vector<Instruction> instructions_;
  std::vector<std::array<float, max_lanes>> constants_;
  int slot_count_ = gather_slots;
};

}  // namespace offramp::cpu
