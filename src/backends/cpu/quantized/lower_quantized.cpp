#include "backends/cpu/quantized/lower_quantized.hpp"

#include "backends/cpu/ops/fused.hpp"
#include "backends/cpu/ops/lower_graph.hpp"
#include "backends/cpu/ops/window.hpp"
#include "backends/cpu/quantized/block_panels.hpp"
#include "backends/cpu/quantized/byte_formula.hpp"
#include "backends/cpu/quantized/integer_layer.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/integer_product.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/rewrite.hpp"

namespace offramp::cpu {
namespace {

using ir::Patch;
using ir::ValueId;
using ir::ValueIds;
using passes::QuantizedValue;

constexpr ValueId none = ValueId::None;

/// A node, and how the Quantize that alone reads it stores its result, if that is to be fused.
struct Group {
  const ir::Node* node;
  std::optional<QuantizedValue> result;
};

/// The group that ends with `last`. None if the node is to wait for the Quantize after it.
std::optional<Group> group_ending_at(const ir::Graph& graph, const ir::Node& last) {
  const auto fused_result = [&](ValueId value) {
    auto result = passes::quantized_result(graph, value);
    // A scale that is computed usually comes from the very value that it is for.
    const bool is_usable = result && ir::scalar_constant(graph, result->scale).value_or(0) > 0;
    return is_usable ? result : std::nullopt;
  };
  if (!last.op.is<ir::Quantize>()) {
    return fused_result(last.output()) ? std::nullopt : std::optional(Group{&last, std::nullopt});
  }
  const auto result = fused_result(last.input(0));
  const ir::NodeId producer = graph.producer(last.input(0));
  return result && producer != ir::NodeId::None
             ? std::optional(Group{&graph.node(producer), result})
             : std::nullopt;
}

Epilogue epilogue_of(const ir::Node& node) {
  const auto* fused = node.op.as<Fused>();
  return fused != nullptr ? fused->epilogue : Epilogue();
}

ValueIds with_epilogue_operands(ValueIds inputs, const ir::Node& node) {
  const std::span<const ValueId> operands = epilogue_operands(node.inputs);
  inputs.insert(inputs.end(), operands.begin(), operands.end());
  return inputs;
}

/// A formula's operands as a ByteFormula wants them.
struct FormulaOperands {
  FormulaOperands(const ir::Graph& graph, const ValueIds& reals,
                  const std::optional<QuantizedValue>& result)
      : inputs(reals) {
    for (std::size_t i = 0; i < reals.size(); ++i) {
      const auto bytes = passes::match_dequantize(graph, reals[i]);
      inputs[i] = bytes ? bytes->stored : reals[i];
      add(graph, bytes);
    }
    add(graph, result);
  }

  void add(const ir::Graph& graph, const std::optional<QuantizedValue>& bytes) {
    stored.push_back(bytes ? graph.type(bytes->stored).dtype : DType::Float32);
    if (bytes) {
      inputs.insert(inputs.end(), {bytes->scale, bytes->zero_point});
      ++byte_count;
    }
  }

  ValueIds inputs;
  std::vector<DType> stored;
  int byte_count = 0;
};

class QuantizedLowering {
 public:
  QuantizedLowering(const Processor& target, WeightStore& store)
      : target_(&target), store_(&store) {}

  Patch lower_product(ir::Builder& builder, const ir::Node& last) const {
    const ir::Graph& graph = builder.graph();
    const std::optional<Group> group = group_ending_at(graph, last);
    auto factors =
        group ? passes::match_layer(graph, *group->node, head_of(*group->node)) : std::nullopt;
    if (!factors) {
      return std::nullopt;
    }
    const ir::Node& node = *group->node;
    const QuantizedValue& input = factors->input;
    const auto* conv = head_of(node).as<ir::Conv>();
    IntegerLayer layer{conv != nullptr ? std::optional(*conv) : std::nullopt,
                       std::move(factors->weights), builder.dtype(input.stored),
                       builder.dtype(last.output()), epilogue_of(node)};
    if (!layer.cannot_overflow()) {
      return std::nullopt;
    }
    const QuantizedValue result = group->result.value_or(QuantizedValue{none, none, none});
    return replace(
        builder, last, lower_integer_layer(std::move(layer), *target_, *store_),
        with_epilogue_operands({input.stored, input.scale, input.zero_point, result.scale,
                                result.zero_point, node.input(2), none, none},
                               node));
  }

  Patch lower_block_product(ir::Builder& builder, const ir::Node& node) const {
    const auto* product = head_of(node).as<ir::MatMul>();
    const auto weights = product != nullptr && builder.dtype(node.output()) == DType::Float32
                             ? passes::BlockWeights::match(builder.graph(), node.input(1))
                             : std::nullopt;
    if (!weights) {
      return std::nullopt;
    }
    return replace(builder, node,
                   lower_block_matmul(BlockPanels::add(*store_, *target_->kernels, *weights),
                                      product->allows_int8, epilogue_of(node)),
                   with_epilogue_operands({node.input(0)}, node));
  }

  Patch lower_formula(ir::Builder& builder, const ir::Node& last) const {
    const ir::Graph& graph = builder.graph();
    const std::optional<Group> group = group_ending_at(graph, last);
    if (!group) {
      return std::nullopt;
    }
    if (group->result && passes::match_dequantize(graph, group->node->output())) {
      const FormulaOperands operands(graph, {group->node->output()}, group->result);
      return replace(builder, last, lower_byte_formula({{}, operands.stored}), operands.inputs);
    }
    const auto* op = group->node->op.as<ir::Elementwise>();
    if (op == nullptr) {
      return std::nullopt;
    }
    const FormulaOperands operands(graph, group->node->inputs, group->result);
    ByteFormula formula{Formula::compile(op->expr, *target_->kernels), operands.stored};
    if (operands.byte_count == 0 || !formula.formula) {
      return std::nullopt;
    }
    if (operands.byte_count == 3 && operands.stored.size() == 3) {
      formula.sum_bounds =
          Epilogue::compile(op->expr, {OperandRole::PerElement}, false, *target_->kernels)
              .value_or(Epilogue())
              .as_clamped_sum();
    }
    return replace(builder, last, lower_byte_formula(std::move(formula)), operands.inputs);
  }

 private:
  static Patch replace(ir::Builder& builder, const ir::Node& node, PlanFunction plan,
                       const ValueIds& inputs) {
    return ValueIds{builder.add(Lowered{std::move(plan), {builder.type(node.output())}}, inputs)};
  }

  const Processor* target_;
  WeightStore* store_;
};

}  // namespace

void lower_quantized(ir::Graph& graph, const Processor& target, WeightStore& store) {
  const QuantizedLowering lowering(target, store);
  const auto sweep = [&](Patch (QuantizedLowering::*lower)(ir::Builder&, const ir::Node&) const) {
    ir::rewrite_graph(graph, [&](ir::Builder& builder, const ir::Node& node) {
      return (lowering.*lower)(builder, node);
    });
  };
  sweep(&QuantizedLowering::lower_product);
  sweep(&QuantizedLowering::lower_block_product);
  ir::rewrite_graph(graph, passes::fold_dequantize);
  sweep(&QuantizedLowering::lower_formula);
}

PlanFunction lower_conversion(Lowering& lowering) {
  const ir::Graph& graph = lowering.graph();
  const ir::Node& node = lowering.node();
  if (passes::dequantizes_weights(graph, node)) {
    return nullptr;  // It is for `lower_quantized`, and never planned.
  }
  if (!passes::match_quantize(graph, node.output()) &&
      !passes::match_dequantize(graph, node.output())) {
    fail<UnsupportedError>("the {} kernel takes float32 and 8-bit integers, with one scale",
                           node.op.name());
  }
  return lower_byte_formula({{}, {lowering.input_type(0).dtype, lowering.output_type().dtype}});
}

PlanFunction lower_integer_product(Lowering& lowering) {
  const auto& op = *lowering.op().as<ir::IntegerProduct>();
  const ir::Node& node = lowering.node();
  const Dims& shape = lowering.input_type(1).shape;
  if (op.conv) {
    require_supported(op.conv->window);
  }
  const Dim depth =
      op.conv ? product(Dims(shape.begin() + 1, shape.end())) : shape[shape.size() - 2];
  if (depth.lower_bound() > IntegerLayer::max_depth) {
    fail<UnsupportedError>("sums of {} products may not fit 32 bits", depth);
  }
  auto weights = op.conv || shape.size() == 2
                     ? passes::constant_weights(
                           lowering.graph(), {node.input(1), none, node.input(3)}, op.output_axis())
                     : std::nullopt;
  IntegerLayer layer{op.conv, {}, lowering.input_type(0).dtype, DType::Int32};
  lowering.set_inputs({node.input(0), none, node.input(2), none, none, none,
                       weights ? none : node.input(1), weights ? none : node.input(3)});
  if (!weights) {
    return lower_computed_integer_layer(std::move(layer));
  }
  layer.weights = *std::move(weights);
  return lower_integer_layer(std::move(layer), lowering.target(), lowering.store());
}

}  // namespace offramp::cpu
