#include "backends/cpu/ops/fused.hpp"

#include <algorithm>

#include "ir/ops/conv.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/rewrite.hpp"
#include "passes/fuse_elementwise.hpp"

namespace offramp::cpu {
namespace {

/// The same formula with input `position` moved to the front.
ir::ScalarExpr with_input_first(const ir::ScalarExpr& expr, int position, int count) {
  ir::ScalarExpr moved;
  std::vector<ir::ScalarExpr::Ref> arguments;
  arguments.reserve(count);
  for (int i = 0; i < count; ++i) {
    arguments.push_back(moved.input(i == position ? 0 : i < position ? i + 1 : i, DType::Float32));
  }
  moved.splice(expr, arguments);
  return moved;
}

ir::Patch fuse_after(ir::Builder& builder, const ir::Node& node, int position,
                     const Kernels& kernels) {
  const ir::Graph& graph = builder.graph();
  const ir::ValueId product = node.inputs[position];
  const ir::Type& result = graph.type(node.output());
  const bool is_conv = graph.produced_by<ir::Conv>(product) != nullptr;
  if ((!is_conv && graph.produced_by<ir::MatMul>(product) == nullptr) ||
      !graph.has_single_use(product) || graph.type(product) != result) {
    return std::nullopt;
  }
  const ir::Node& head = graph.producing_node(product);
  ir::ValueIds inputs{head.input(0), head.input(1), head.input(2)};
  std::vector<OperandRole> roles;
  for (const ir::ValueId operand : node.inputs) {
    const ir::Type& type = graph.type(operand);
    const auto role = role_of(type.shape, result.shape, is_conv ? 1 : result.rank() - 1);
    if (!role || type.dtype != DType::Float32) {
      return std::nullopt;
    }
    if (operand != product) {
      inputs.push_back(operand);
      roles.push_back(*role);
    }
  }
  const ir::ScalarExpr expr = with_input_first(node.op.as<ir::Elementwise>()->expr, position,
                                               static_cast<int>(node.inputs.size()));
  auto epilogue =
      Epilogue::compile(expr, std::move(roles), head.input(2) != ir::ValueId::None, kernels);
  if (!epilogue) {
    return std::nullopt;
  }
  return ir::ValueIds{builder.add(Fused{head.op, std::move(*epilogue), result}, inputs)};
}

ir::Patch fuse_epilogue(ir::Builder& builder, const ir::Node& node, const Kernels& kernels) {
  for (int position = 0; node.op.is<ir::Elementwise>() && position < node.inputs.size();
       ++position) {
    if (ir::Patch patch = fuse_after(builder, node, position, kernels)) {
      return patch;
    }
  }
  return std::nullopt;
}

}  // namespace

void fuse(ir::Graph& graph, const Processor& target) {
  passes::fuse_elementwise(graph);
  ir::rewrite_graph(graph, [&](ir::Builder& builder, const ir::Node& node) {
    return fuse_epilogue(builder, node, *target.kernels);
  });
}

}  // namespace offramp::cpu
