#pragma once

#include "backends/cpu/engine/gemm_grid.hpp"
#include "backends/cpu/ops/window.hpp"
#include "backends/cpu/quantized/byte_panels.hpp"
#include "backends/cpu/quantized/integer_layer.hpp"

namespace offramp::cpu {

/// The left operand of an integer product, as unsigned bytes.
struct ByteRows {
  Matrix matrix = {};
  Index channels = 0;
  /// Of the result.
  Index rows = 0;
  /// None if each row of the result reads just its own row of the matrix.
  std::optional<WindowGeometry> window = {};
  PlannedEncoding encoding = {};
  /// Whether each matrix of weights has `rows` of its own, rather than a group of the channels.
  bool is_batch = false;
};

/// Multiplies a block at a time into 32-bit sums, which are rescaled while they are in cache.
class IntegerProductStep {
 public:
  IntegerProductStep(Planner& planner, const ByteRows& in, PlannedBytes weights, IntegerOutput out);

  void operator()(const Frame& frame) const;

 private:
  /// Some columns of one group, and where their sums go.
  struct Block {
    Index group;
    Index column;
    Index columns;
    Index rows;
    Index stride;
  };

  RowsOf<Byte> find_rows(const Frame& frame, const GemmGrid::Task& task, int thread) const;
  void compute(const SumWriter& out, const PackedBytes& weights, const Encoding& encoding,
               const GemmGrid::Task& task, const RowsOf<Byte>& rows, int thread) const;
  void multiply(const Frame& frame, const PackedBytes& weights, const Block& block,
                const RowsOf<Byte>& rows, std::int32_t* sums) const;
  void sum_rows(const RowsOf<Byte>& rows, Index count, int zero, std::int32_t* sums) const;

  ByteRows in_;
  PlannedBytes weights_;
  IntegerOutput out_;
  /// The groups that one task takes.
  Index bundle_;
  GemmGrid grid_;
  Workspace tables_;
  Workspace sums_;
  Workspace row_sums_;
  /// A row of the input's zero point.
  Location padding_;
};

}  // namespace offramp::cpu
