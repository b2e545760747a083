#include <algorithm>
#include <map>

#include "ir/builder.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/matmul.hpp"
#include "platform/parallel.hpp"
#include "tensor/storage.hpp"
#include "toolkits/gpu/passes/fuse.hpp"

namespace offramp::gpu {
namespace {

/// `input * weights + bias`, where the last two are constants and the bias may be absent.
struct Projection {
  const Tensor* weights;
  const Tensor* bias;
  ir::ValueId result;
  ir::Sources sources;
};

std::optional<Projection> match_projection(const ir::Graph& graph, const ir::Node& node) {
  const Tensor* weights = node.op.is<ir::MatMul>() ? graph.constant(node.inputs[1]) : nullptr;
  if (weights == nullptr || weights->rank() != 2 || node.keep_precision ||
      graph.constant(node.inputs[0]) != nullptr) {
    return std::nullopt;
  }
  Projection projection{weights, nullptr, node.output(), node.sources};
  if (graph.has_single_use(node.output())) {
    const ir::Node& user = graph.node(graph.uses(node.output())[0]);
    const auto* binary = user.op.as<ir::Binary>();
    if (binary != nullptr && binary->kind == ir::BinaryKind::Add) {
      const Tensor* bias = graph.constant(user.inputs[user.inputs[0] == node.output() ? 1 : 0]);
      if (bias != nullptr && bias->shape() == Shape{weights->shape()[1]}) {
        projection.bias = bias;
        projection.result = user.output();
        ir::merge_sources(projection.sources, user.sources);
      }
    }
  }
  // A slice cannot be written straight to an output, so merging would add a copy.
  return graph.is_output(projection.result) ? std::nullopt : std::optional(projection);
}

/// Pairs of a tensor and where it is to be copied.
using Copies = std::vector<std::pair<Tensor, Tensor>>;

void merge(ir::Graph& graph, ir::ValueId input, const std::vector<Projection>& projections,
           Copies& copies) {
  std::int64_t width = 0;
  ir::Sources sources;
  for (const Projection& projection : projections) {
    width += projection.weights->shape()[1];
    ir::merge_sources(sources, projection.sources);
  }
  const Tensor& first = *projections[0].weights;
  const Tensor weights = uninitialized(first.dtype(), {first.shape()[0], width});
  const Tensor bias(first.dtype(), {width});
  std::vector<std::int64_t> starts = {0};
  for (const Projection& projection : projections) {
    const std::int64_t columns = projection.weights->shape()[1];
    copies.emplace_back(*projection.weights, narrowed_view(weights, 1, starts.back(), columns));
    if (projection.bias != nullptr) {
      copy_elements(*projection.bias, narrowed_view(bias, 0, starts.back(), columns));
    }
    starts.push_back(starts.back() + columns);
  }

  ir::Builder builder(graph, sources);
  ir::ValueId merged = builder.add(ir::MatMul{}, {input, builder.constant(weights)});
  if (std::ranges::any_of(projections, [](const Projection& it) { return it.bias != nullptr; })) {
    merged = builder.binary(ir::BinaryKind::Add, merged, builder.constant(bias));
  }
  for (std::size_t i = 0; i < projections.size(); ++i) {
    graph.replace_uses(projections[i].result, builder.narrow(merged, builder.rank(merged) - 1,
                                                             starts[i], starts[i + 1] - starts[i]));
  }
}

}  // namespace

void merge_matmuls(ir::Graph& graph) {
  // Keyed by the first product, because merging one family may replace the input of another.
  std::map<ir::ValueId, ir::NodeId> first_reader;
  std::map<ir::NodeId, std::vector<Projection>> families;
  for (const ir::NodeId id : graph.nodes()) {
    const ir::Node& node = graph.node(id);
    if (std::optional<Projection> projection = match_projection(graph, node)) {
      const ir::NodeId first = first_reader.try_emplace(node.inputs[0], id).first->second;
      families[first].push_back(*std::move(projection));
    }
  }
  Copies copies;
  for (const auto& [first, projections] : families) {
    if (projections.size() > 1) {
      merge(graph, graph.node(first).inputs[0], projections, copies);
    }
  }
  run_in_parallel(copies.size(),
                  [&](std::size_t i) { copy_elements(copies[i].first, copies[i].second); });
  graph.compact();
}

}  // namespace offramp::gpu
