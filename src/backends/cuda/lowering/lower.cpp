#include "backends/cuda/lowering/lower.hpp"

#include <algorithm>

#include "backends/cuda/codegen/attention_call.hpp"
#include "backends/cuda/lowering/routes.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/norm.hpp"
#include "ir/rewrite.hpp"
#include "kernelgen/lower.hpp"
#include "kernelgen/move_views.hpp"
#include "kernelgen/storage_types.hpp"
#include "support/fail.hpp"

namespace offramp::cuda {
namespace {

using kernelgen::Lowering;

/// What the driver aligns allocations to, and what its libraries are fastest with.
constexpr std::size_t block_alignment = 256;

DType narrowed(Precision precision) {
  return precision == Precision::Fp16   ? DType::Float16
         : precision == Precision::Bf16 ? DType::BFloat16
                                        : DType::Float32;
}

bool has_attention_kernel(const ir::Graph& graph, const ir::Node& node, const Settings& settings) {
  const DType dtype = settings.factor_type(node, graph.type(node.inputs[0]).dtype);
  return settings.architecture.has_tensor_cores() && kernelgen::arithmetic_type(dtype) != dtype &&
         Attention::takes_head_size(graph.type(node.inputs[0]).shape[3]) &&
         Attention::takes_head_size(graph.type(node.inputs[2]).shape[3]);
}

/// Whether the node runs as the simpler ops that it expands to, all of which have kernels.
bool is_expanded(const ir::Graph& graph, const ir::Node& node, const Settings& settings) {
  return node.op.is<ir::GroupNorm>() ||
         (node.op.is<ir::Attention>() && !has_attention_kernel(graph, node, settings));
}

std::variant<Lowering, std::string> find_lowering(const ir::Graph& graph, const ir::Node& node) {
  const ir::Op& op = kernelgen::anchor_of(node);
  if (op.is<ir::Attention>()) {
    return lower_attention;
  }
  auto found = kernelgen::find_lowering(graph, node);
  if (std::holds_alternative<Lowering>(found)) {
    if (op.is<ir::Conv>() || op.is<ir::ConvTranspose>()) {
      return lower_conv;
    }
    if (op.is<ir::MatMul>()) {
      return lower_matmul;
    }
  }
  return found;
}

void lower_node(const ir::Graph& graph, const ir::Node& node, runtime::LayoutPlanner& planner,
                PlanBuilder& builder) {
  kernelgen::Site site(graph, node, planner, builder);
  const Shape shape = site.output_shape();
  const auto found = find_lowering(graph, node);
  if (const auto* reason = std::get_if<std::string>(&found)) {
    fail<runtime::CompileError>("{}: {}", describe(node), *reason);
  }
  if (element_count(shape) == 0) {
    site.result(row_major(static_cast<int>(shape.size())));
  } else {
    std::get<Lowering>(found)(site);
  }
  planner.end_step();
}

}  // namespace

DType Settings::factor_type(const ir::Node& node, DType dtype) const {
  return dtype == DType::Float32 && !node.keep_precision ? narrowed(precision) : dtype;
}

bool Settings::allows_tf32(const ir::Node& node) const {
  return precision == Precision::Tf32 && !node.keep_precision;
}

std::optional<std::string> refusal(const ir::Graph& graph, const ir::Node& node,
                                   const Settings& settings) {
  if (is_expanded(graph, node, settings)) {
    return std::nullopt;
  }
  const auto found = find_lowering(graph, node);
  const auto* reason = std::get_if<std::string>(&found);
  return reason != nullptr ? std::optional(*reason) : std::nullopt;
}

Partition::Partition(ir::Graph accepted, const Settings& settings)
    : settings(settings), graph(std::move(accepted)) {
  ir::rewrite_graph(graph, [&](ir::Builder& builder, const ir::Node& node) -> ir::Patch {
    if (!is_expanded(builder.graph(), node, settings)) {
      return std::nullopt;
    }
    return node.op.expand(builder, node.inputs);
  });
  kernelgen::move_views(graph);
  kernelgen::merge_matmuls(graph);
  kernelgen::fuse_kernels(graph);
  storage_types = kernelgen::choose_storage_types(graph, narrowed(settings.precision));
  is_static = std::ranges::all_of(graph.nodes(),
                                  [&](ir::NodeId id) { return graph.symbols_of(id).empty(); });
}

Plan lower(const Partition& partition, const Bindings& bindings, Constants& constants) {
  const ir::Graph& graph = partition.graph;
  PlanBuilder builder(partition, constants);
  runtime::LayoutPlanner::Hooks hooks;
  hooks.copy = [&](const View& from, const View& to) {
    builder.launch("copy", kernelgen::copy_kernel(from, to));
  };
  hooks.constant = [&](ir::ValueId value) {
    const ir::Type& type = graph.type(value);
    return runtime::Region{
        builder.constant_buffer(value, row_major(type.rank()), type.dtype).get()};
  };
  hooks.storage_type = [&](ir::ValueId value) { return partition.storage_types[index(value)]; };
  runtime::LayoutPlanner planner(graph, bindings, block_alignment, std::move(hooks));
  for (const ir::NodeId id : graph.nodes()) {
    const ir::Node& node = graph.node(id);
    builder.set_sources(node.sources);
    if (!planner.try_alias(node)) {
      lower_node(graph, node, planner, builder);
    }
  }
  builder.set_sources({});
  runtime::Layout layout = planner.finish();
  return std::move(builder).finish(std::move(layout));
}

}  // namespace offramp::cuda
