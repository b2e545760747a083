#include "toolkits/gpu/passes/rotary_cache_write.hpp"

#include <algorithm>
#include <array>

#include "ir/inference.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/kv_cache.hpp"
#include "ir/ops/rotary.hpp"

namespace offramp::gpu {
namespace {

/// The nodes that one RotaryCacheWrite stands for, gathered from the attention upwards.
class AttentionFeeders {
 public:
  explicit AttentionFeeders(const ir::Graph& graph) : graph_(&graph) {}

  const ir::Node* rotary(ir::ValueId value) {
    return graph_->has_single_use(value) ? take<ir::Rotary>(value) : nullptr;
  }

  const ir::Node* write(ir::ValueId cache) {
    const ir::Node* node = graph_->uses(cache).size() == 1 ? take<ir::CacheWrite>(cache) : nullptr;
    return node != nullptr && ir::writes_in_place(*graph_, *node) ? node : nullptr;
  }

  /// A store rounds to the cache's type by itself, so a cast from float32 is passed over.
  ir::ValueId rows_of(const ir::Node& write) {
    const ir::ValueId rows = write.inputs[0];
    const bool is_narrowed =
        graph_->has_single_use(rows) && graph_->produced_by<ir::Cast>(rows) != nullptr &&
        graph_->type(graph_->producing_node(rows).inputs[0]).dtype == DType::Float32;
    return is_narrowed ? take<ir::Cast>(rows)->inputs[0] : rows;
  }

  ir::Sources sources;
  bool keep_precision = false;

 private:
  template <class Op>
  const ir::Node* take(ir::ValueId value) {
    if (graph_->produced_by<Op>(value) == nullptr) {
      return nullptr;
    }
    const ir::Node& node = graph_->producing_node(value);
    ir::merge_sources(sources, node.sources);
    keep_precision = keep_precision || node.keep_precision;
    return &node;
  }

  const ir::Graph* graph_;
};

void merge_feeders(ir::Graph& graph, const ir::ValueIds& attended) {
  AttentionFeeders feeders(graph);
  const ir::Node* queries = feeders.rotary(attended[0]);
  const ir::Node* key_write = feeders.write(attended[1]);
  const ir::Node* value_write = feeders.write(attended[2]);
  const ir::Node* keys =
      key_write != nullptr ? feeders.rotary(feeders.rows_of(*key_write)) : nullptr;
  if (queries == nullptr || keys == nullptr || value_write == nullptr) {
    return;
  }
  const ir::ValueId values = feeders.rows_of(*value_write);
  const bool interleaved = queries->op.as<ir::Rotary>()->interleaved;
  const Dims& rows = graph.type(keys->output()).shape;
  Dims query_rows = graph.type(attended[0]).shape;
  query_rows[1] = rows[1];
  if (keys->op.as<ir::Rotary>()->interleaved != interleaved ||
      !std::ranges::equal(std::span(queries->inputs).subspan(1),
                          std::span(keys->inputs).subspan(1)) ||
      key_write->inputs[1] != value_write->inputs[1] || query_rows != rows ||
      graph.type(values).shape != rows || graph.type(keys->inputs[1]).shape[2] * 2 != rows[3] ||
      graph.type(attended[1]).shape != graph.type(attended[2]).shape) {
    return;
  }
  constexpr int cache = ir::CacheWrite::cache_input;
  const ir::NodeId id =
      graph.add_node(RotaryCacheWrite{interleaved},
                     {queries->inputs[0], keys->inputs[0], values, keys->inputs[1], keys->inputs[2],
                      key_write->inputs[1], key_write->inputs[cache], value_write->inputs[cache]},
                     feeders.sources);
  if (feeders.keep_precision) {
    graph.set_keep_precision(id);
  }
  const std::array replaced = {attended[0], attended[1], attended[2]};
  for (std::size_t i = 0; i < replaced.size(); ++i) {
    graph.replace_uses(replaced[i], graph.node(id).outputs[i]);
  }
}

}  // namespace

ir::Types RotaryCacheWrite::infer(ir::Inference& inference) const {
  return {inference.input(Queries), inference.input(KeyCache), inference.input(ValueCache)};
}

void merge_rotary_and_cache_writes(ir::Graph& graph) {
  for (const ir::NodeId id : graph.nodes()) {
    if (graph.node(id).op.is<ir::CachedAttention>()) {
      merge_feeders(graph, graph.node(id).inputs);
    }
  }
  graph.compact();
}

}  // namespace offramp::gpu
