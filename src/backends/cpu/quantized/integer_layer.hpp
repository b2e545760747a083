#pragma once

#include "backends/cpu/ops/lowering.hpp"
#include "backends/cpu/quantized/encoding.hpp"
#include "ir/ops/conv.hpp"
#include "passes/quantized/group.hpp"

namespace offramp::cpu {

/// A Conv or a MatMul of bytes by bytes, and what follows it.
struct IntegerLayer {
  /// None for a MatMul.
  std::optional<ir::Conv> conv;
  /// Empty if a run computes them.
  passes::QuantizedWeights weights;
  DType input = DType::UInt8;
  /// Float32, bytes with a positive scale, or Int32 for the bare sums.
  DType result = DType::Float32;
  Epilogue epilogue = {};

  /// The positions of the node's inputs. Any but the data may be absent.
  enum Input : std::uint8_t {
    Data,
    Scale,
    Zero,
    ResultScale,
    ResultZero,
    Bias,
    ComputedWeights,
    ComputedZero,
    EpilogueOperands
  };

  /// The products in each sum.
  Index depth() const { return weights.values.size() / std::ssize(weights.scales); }
  /// Whether no input can take a sum out of 32 bits.
  bool cannot_overflow() const { return depth() <= max_depth; }
  static constexpr Index max_depth = std::numeric_limits<std::int32_t>::max() / (255 * 255);
};

/// Takes a layer's sums to its result during one run, a block at a time.
struct SumWriter {
  /// Asks for the memory of a block of the result, whose rows are too far apart to be foreseen.
  void prefetch(Index row, Index column, Index rows) const;
  /// `block` describes the sums, which lie at `spare` and may be overwritten. `row` and `column`
  /// are its place in the result.
  void write(Rescaling& block, float* spare, Index row, Index column) const;

  const Frame* frame;
  const PlannedEpilogue* epilogue;
  Finish finish;
  DType dtype;
  Encoding encoding;
  void* out;
  Index stride;
};

/// A layer's result at one shape.
class IntegerOutput {
 public:
  IntegerOutput(Planner& planner, const ir::Node& node, DType result, const Epilogue& epilogue,
                const AxisOrder& order);

  SumWriter writer(const Frame& frame) const;

 private:
  DType dtype_;
  PlannedEncoding encoding_;
  PlannedEpilogue epilogue_;
  Matrix out_;
};

PlanFunction lower_integer_layer(IntegerLayer layer, const Processor& target, WeightStore& store);

/// For a layer without `weights`. Those of a MatMul may be a batch, with the data's leading axes.
PlanFunction lower_computed_integer_layer(IntegerLayer layer);

/// Whether `lower_integer_depthwise` takes the layer.
bool suits_integer_depthwise(const IntegerLayer& layer);
PlanFunction lower_integer_depthwise(IntegerLayer layer, const Processor& target,
                                     WeightStore& store);

}  // namespace offramp::cpu
