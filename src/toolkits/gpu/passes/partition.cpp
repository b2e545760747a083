#include "toolkits/gpu/passes/partition.hpp"

#include <algorithm>

#include "ir/rewrite.hpp"
#include "passes/nest_concats.hpp"
#include "toolkits/gpu/passes/fuse.hpp"
#include "toolkits/gpu/passes/move_views.hpp"
#include "toolkits/gpu/passes/recurrence.hpp"
#include "toolkits/gpu/passes/rotary_cache_write.hpp"
#include "toolkits/gpu/passes/storage_types.hpp"

namespace offramp::gpu {
namespace {

DType narrowed(Precision precision) {
  return precision == Precision::Fp16   ? DType::Float16
         : precision == Precision::Bf16 ? DType::BFloat16
                                        : DType::Float32;
}

}  // namespace

DType factor_type(const ir::Node& node, DType dtype, Precision precision) {
  return dtype == DType::Float32 && !node.keep_precision ? narrowed(precision) : dtype;
}

FusedGraph::FusedGraph(ir::Graph accepted, Precision precision, const Expands& is_expanded)
    : precision(precision), graph(std::move(accepted)) {
  ir::rewrite_graph(graph, [&](ir::Builder& builder, const ir::Node& node) -> ir::Patch {
    if (!is_expanded(builder.graph(), node)) {
      return std::nullopt;
    }
    return node.op.expand(builder, node.inputs);
  });
  split_recurrent_layers(graph, precision);
  move_views(graph);
  passes::nest_concats(graph);
  merge_matmuls(graph);
  merge_rotary_and_cache_writes(graph);
  fuse_kernels(graph);
  storage_types = choose_storage_types(graph, narrowed(precision));
  is_static = std::ranges::all_of(graph.nodes(),
                                  [&](ir::NodeId id) { return graph.symbols_of(id).empty(); });
}

}  // namespace offramp::gpu
