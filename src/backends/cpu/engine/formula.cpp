#include "backends/cpu/engine/formula.hpp"

#include <algorithm>

#include "backends/cpu/engine/copy.hpp"
#include "backends/cpu/engine/wide_scalars.hpp"
#include "support/checked.hpp"
#include "tensor/dtype.hpp"

namespace offramp::cpu {

Conversions::Widen widener_for(const Conversions& conversions, DType dtype) {
  switch (dtype) {
    case DType::Float16: return conversions.from_float16;
    case DType::BFloat16: return conversions.from_bfloat16;
    case DType::UInt8: return conversions.from_uint8;
    default: return nullptr;
  }
}

/// A part of a block that is small enough for the slots.
class Formula::Piece {
 public:
  Piece(const Formula& formula, const FormulaBlock& block)
      : formula_(formula),
        block_(block),
        slot_size_(divide(stack_floats, formula.slot_count_).quotient / max_lanes * max_lanes),
        stride_(std::min(round_up(block.columns, max_lanes), slot_size_)) {}

  void run_all() {
    const Index height = divide(slot_size_, stride_).quotient;
    for (row_ = 0; row_ < block_.rows; row_ += height) {
      for (column_ = 0; column_ < block_.columns; column_ += stride_) {
        map_.rows = std::min(height, block_.rows - row_);
        map_.columns = std::min(stride_, block_.columns - column_);
        for (const Instruction& instruction : formula_.instructions_) {
          run(instruction);
        }
      }
    }
  }

 private:
  float* slot(int index) { return slots_ + index * slot_size_; }

  void run(const Instruction& instruction) {
    for (int i = 0; i < gather_slots && instruction.operands[i].kind != Operand::Kind::None; ++i) {
      map_.operands[i] = fetch(instruction.operands[i], slot(i));
    }
    if (&instruction == &formula_.instructions_.back() && formula_.gives_float16_) {
      store_float16(instruction);
      return;
    }
    if (&instruction == &formula_.instructions_.back()) {
      map_.out = reinterpret_cast<float*>(block_.out) + row_ * block_.out_stride + column_;
      map_.out_stride = block_.out_stride;
    } else {
      map_.out = slot(instruction.slot);
      map_.out_stride = stride_;
    }
    instruction.function(map_);
  }

  /// The instruction rounds its one operand, so the second operand's slot is free.
  void store_float16(const Instruction& instruction) {
    const MapBlock::Operand& in = map_.operands[0];
    map_.out = slot(1);
    map_.out_stride = stride_;
    if (in.column_mask == 0) {
      instruction.function(map_);
    }
    for (Index row = 0; row < map_.rows; ++row) {
      formula_.conversions_->to_float16(
          in.column_mask == 0 ? map_.out + row * stride_ : in.at(row, 0), map_.columns,
          block_.out + ((row_ + row) * block_.out_stride + column_) * 2);
    }
  }

  MapBlock::Operand fetch(Operand operand, float* spare) {
    if (operand.kind == Operand::Kind::Slot) {
      return {slot(operand.index), stride_};
    }
    if (operand.kind == Operand::Kind::Constant) {
      return {formula_.constants_[operand.index].data(), 0, 0};
    }
    FormulaInput input = block_.input(operand.index);
    const Index offset = row_ * input.row_stride + column_ * input.column_stride;
    if (input.dtype == DType::Float32 && input.column_stride == 1) {
      return {reinterpret_cast<const float*>(input.data) + offset, input.row_stride};
    }
    input.data += offset * element_size(input.dtype);
    return gather(input, spare);
  }

  /// Fetches each distinct row once, and a value that is the same along a row once.
  MapBlock::Operand gather(const FormulaInput& input, float* to) const {
    const Index rows = input.row_stride == 0 ? 1 : map_.rows;
    const Index columns = input.column_stride == 0 ? 1 : map_.columns;
    if (input.dtype == DType::Float32) {
      copy_block(input.data, {input.row_stride, input.column_stride},
                 reinterpret_cast<std::byte*>(to), {stride_, 1}, rows, columns, sizeof(float));
    } else {
      const Conversions::Widen widen = widener_for(*formula_.conversions_, input.dtype);
      for (Index row = 0; row < rows; ++row) {
        const std::byte* from = input.data + row * input.row_stride * element_size(input.dtype);
        if (widen != nullptr && input.column_stride == 1) {
          widen(from, columns, to + row * stride_);
        } else {
          load_floats(input.dtype, from, input.column_stride, columns, to + row * stride_);
        }
      }
    }
    for (Index row = 0; input.column_stride == 0 && row < rows; ++row) {
      const float value = to[row * stride_];
      std::fill_n(to + row * stride_, max_lanes, value);
    }
    return {to, input.row_stride == 0 ? 0 : stride_, input.column_stride == 0 ? 0 : -1};
  }

  const Formula& formula_;
  const FormulaBlock& block_;
  Index slot_size_;
  Index stride_;
  Index row_ = 0;
  Index column_ = 0;
  MapBlock map_;
  alignas(64) float slots_[stack_floats];
};

void Formula::run(const FormulaBlock& block) const {
  const FormulaInput in = only_converts_ ? block.input(0) : FormulaInput{};
  const Conversions::Widen widen = widener_for(*conversions_, in.dtype);
  if (widen == nullptr || in.column_stride != 1) {
    Piece(*this, block).run_all();
    return;
  }
  for (Index row = 0; row < block.rows; ++row) {
    widen(in.data + row * in.row_stride * element_size(in.dtype), block.columns,
          reinterpret_cast<float*>(block.out) + row * block.out_stride);
  }
}

}  // namespace offramp::cpu
