#include "passes/count_first.hpp"

#include "ir/ops/detection.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/search.hpp"
#include "ir/ops/sizes.hpp"
#include "ir/wire.hpp"

namespace offramp::passes {
namespace {

using ir::Wire;

/// A result for each box, unless the limit is known to be lower.
Dim slots_for(const ir::Builder& builder, const ir::Node& node) {
  const Dim boxes = builder.shape(node.inputs[1])[2];
  const std::optional<Dims> most = builder.known_dims(node.inputs[2]);
  // Exporters write the largest integer for no limit, which no size could be multiplied by.
  return most && most->front().is_constant() && most->front().value() <= INT32_MAX
             ? min(boxes, max(most->front(), 0))
             : boxes;
}

/// `places` are the coordinates of the filled slots.
Wire rows_of_boxes(Wire kept, Wire places) {
  const Wire rows = places.transposed();
  const Wire boxes = kept.apply(ir::GatherNd{}, {rows}).cast(DType::Int64);
  return ir::concat({rows.narrow(1, 0, 2), (boxes - boxes.scalar(1)).unsqueeze(1)}, 1);
}

}  // namespace

void count_first(ir::Graph& graph, const std::function<bool(const ir::Graph&, ir::NodeId)>& takes) {
  bool has_built = false;
  for (const ir::NodeId id : graph.nodes()) {
    const auto* suppression = graph.node(id).op.as<ir::NonMaxSuppression>();
    if (suppression == nullptr && !graph.node(id).op.is<ir::NonZero>()) {
      continue;
    }
    has_built = true;
    const ir::Node node = graph.node(id);
    ir::Builder builder(graph, node.sources);
    const auto is_taken = [&](Wire result) {
      return result.constant() != nullptr || takes(graph, graph.producer(result.id()));
    };
    Wire data(builder, node.inputs[0]);
    if (suppression != nullptr) {
      data = {builder,
              builder.add(ir::KeptBoxes{*suppression, slots_for(builder, node)}, node.inputs)};
    }
    const Wire counts = data.apply(ir::CountNonZero{});
    const Wire ends = counts.apply(ir::Cumulative{ir::ReduceKind::Sum, 0});
    const Wire places = data.apply(ir::ListNonZero{node.defines[0]}, {ends});
    if (!is_taken(places) || !is_taken(counts) || (suppression != nullptr && !is_taken(data))) {
      continue;
    }
    graph.add_node(ir::ReadDims{node.defines}, {ends.narrow(0, ends.size(0) - 1, 1).id()},
                   node.sources);
    graph.replace_uses(node.output(),
                       (suppression != nullptr ? rows_of_boxes(data, places) : places).id());
    graph.remove_node(id);
  }
  if (has_built) {
    graph.compact();
  }
}

}  // namespace offramp::passes
