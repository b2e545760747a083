#include "backends/cpu/ops/merge_narrow_convs.hpp"

#include <map>

#include "ir/builder.hpp"
#include "ir/ops/conv.hpp"
#include "support/checked.hpp"
#include "tensor/storage.hpp"

namespace offramp::cpu {
namespace {

/// A wider one gains too little to give up its own epilogue.
constexpr Index most_merged_vectors = 4;

const Tensor& filters_of(const ir::Graph& graph, ir::NodeId conv) {
  return *graph.constant(graph.node(conv).inputs[1]);
}

bool is_narrow(const ir::Graph& graph, const ir::Node& node, Index lanes) {
  const auto* conv = node.op.as<ir::Conv>();
  const Tensor* weights = conv == nullptr ? nullptr : graph.constant(node.inputs[1]);
  return weights != nullptr && conv->groups == 1 && weights->dtype() == DType::Float32 &&
         weights->shape()[0] % lanes != 0 && weights->shape()[0] < most_merged_vectors * lanes &&
         (node.input(2) == ir::ValueId::None || graph.constant(node.input(2)) != nullptr) &&
         !node.keep_precision;
}

bool have_same_window(const ir::Node& first, const ir::Node& second) {
  const ir::Window& a = first.op.as<ir::Conv>()->window;
  const ir::Window& b = second.op.as<ir::Conv>()->window;
  return a.kernel == b.kernel && a.strides == b.strides && a.dilations == b.dilations &&
         a.pads_before == b.pads_before && a.pads_after == b.pads_after;
}

/// Returns whether that saved any vectors; if not, it changes nothing.
bool merge_siblings(ir::Graph& graph, const std::vector<ir::NodeId>& siblings, Index lanes) {
  std::vector<Index> starts = {0};
  Index vectors = 0;
  ir::Sources sources;
  for (const ir::NodeId id : siblings) {
    starts.push_back(starts.back() + filters_of(graph, id).shape()[0]);
    vectors += divide_up(filters_of(graph, id).shape()[0], lanes);
    ir::merge_sources(sources, graph.node(id).sources);
  }
  if (divide_up(starts.back(), lanes) == vectors) {
    return false;
  }
  Shape shape = filters_of(graph, siblings[0]).shape();
  shape[0] = starts.back();
  const Tensor weights(DType::Float32, shape);
  const Tensor bias(DType::Float32, {shape[0]});
  for (std::size_t i = 0; i < siblings.size(); ++i) {
    const Index count = starts[i + 1] - starts[i];
    copy_elements(filters_of(graph, siblings[i]), narrowed_view(weights, 0, starts[i], count));
    if (const ir::ValueId own = graph.node(siblings[i]).input(2); own != ir::ValueId::None) {
      copy_elements(*graph.constant(own), narrowed_view(bias, 0, starts[i], count));
    }
  }
  ir::Builder builder(graph, sources);
  const ir::Node first = graph.node(siblings[0]);
  const ir::ValueId merged =
      builder.add(first.op, {first.inputs[0], builder.constant(weights), builder.constant(bias)});
  for (std::size_t i = 0; i < siblings.size(); ++i) {
    const ir::ValueId part = builder.narrow(merged, 1, starts[i], starts[i + 1] - starts[i]);
    graph.replace_uses(graph.node(siblings[i]).output(), part);
  }
  return true;
}

}  // namespace

void merge_narrow_convs(ir::Graph& graph, const Processor& target) {
  const Index lanes = target.kernels->lanes;
  // For each image, the first of its narrow readers and those that are like it.
  std::map<ir::ValueId, std::vector<ir::NodeId>> families;
  for (const ir::NodeId id : graph.nodes()) {
    if (const ir::Node& node = graph.node(id); is_narrow(graph, node, lanes)) {
      std::vector<ir::NodeId>& family = families[node.inputs[0]];
      if (family.empty() || have_same_window(graph.node(family[0]), node)) {
        family.push_back(id);
      }
    }
  }
  bool changed = false;
  for (const auto& [image, siblings] : families) {
    changed |= merge_siblings(graph, siblings, lanes);
  }
  if (changed) {
    graph.compact();
  }
}

}  // namespace offramp::cpu
