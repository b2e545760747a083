#include "backends/cpu/ops/conv_chain.hpp"

#include "backends/cpu/ops/conv_strips.hpp"
#include "backends/cpu/ops/fused.hpp"

namespace offramp::cpu {
namespace {

/// Null unless the node is a two-dimensional convolution by constant floats.
const ir::Conv* conv_of(const ir::Graph& graph, const ir::Node* node) {
  if (node == nullptr) {
    return nullptr;
  }
  const auto* conv = head_of(*node).as<ir::Conv>();
  const bool fits = conv != nullptr && conv->window.rank() == 2 &&
                    graph.constant(node->inputs[1]) != nullptr &&
                    graph.type(node->output()).dtype == DType::Float32;
  return fits ? conv : nullptr;
}

bool is_middle(const ir::Graph& graph, const ir::Node* node) {
  const ir::Conv* conv = conv_of(graph, node);
  if (conv == nullptr) {
    return false;
  }
  const Shape& weights = graph.constant(node->inputs[1])->shape();
  return is_depthwise(*conv, weights[1] * conv->groups, weights[0]);
}

bool is_stem(const ir::Graph& graph, const ir::Node* node) {
  const ir::Conv* conv = conv_of(graph, node);
  return conv != nullptr && conv->groups == 1 && conv->window.kernel != Shape{1, 1} &&
         graph.constant(node->inputs[1])->shape()[1] < few_channels;
}

/// Pointwise, or a stem: never one that Winograd's algorithm would serve better.
bool is_head(const ir::Graph& graph, const ir::Node* node) {
  const ir::Conv* conv = conv_of(graph, node);
  return is_stem(graph, node) ||
         (conv != nullptr && conv->groups == 1 && conv->window.kernel == Shape{1, 1});
}

bool is_tail(const ir::Graph& graph, const ir::Node* node) {
  const ir::Conv* conv = conv_of(graph, node);
  return conv != nullptr && conv->groups == 1 && conv->window.kernel == Shape{1, 1} &&
         conv->window.strides == Shape{1, 1} && conv->window.pads_before == Dims{0, 0} &&
         conv->window.pads_after == Dims{0, 0};
}

/// Whether it is a pool as `ChainPlan` needs one.
bool tiles_lines(const ir::Node* node) {
  const auto* pool = node == nullptr ? nullptr : node->op.as<ir::Pool>();
  return pool != nullptr && !pool->ceil_mode && pool->window.pads_before == Dims{0, 0} &&
         pool->window.pads_after == Dims{0, 0} && pool->window.dilations[0] == 1 &&
         pool->window.kernel[0] == pool->window.strides[0];
}

/// The node that makes this one's first input for it alone, or null.
const ir::Node* before(const ir::Graph& graph, const ir::Node& node) {
  const ir::ValueId input = node.inputs[0];
  const bool own = graph.producer(input) != ir::NodeId::None && graph.has_single_use(input);
  return own ? &graph.producing_node(input) : nullptr;
}

/// The node for which `before` gives this one, or null.
const ir::Node* after(const ir::Graph& graph, const ir::Node& node) {
  if (!graph.has_single_use(node.output())) {
    return nullptr;
  }
  const ir::Node& reader = graph.node(graph.uses(node.output()).front());
  return reader.inputs[0] == node.output() ? &reader : nullptr;
}

/// Whether the node belongs to the depthwise convolution before it. A pointwise one between two
/// joins the second unless it narrows the image, so that the smaller image is the one stored.
bool ends_chain(const ir::Graph& graph, const ir::Node* node) {
  if (!is_tail(graph, node)) {
    return tiles_lines(node);
  }
  const Shape& weights = graph.constant(node->inputs[1])->shape();
  return weights[0] < weights[1] || !is_middle(graph, after(graph, *node));
}

/// The depthwise convolution whose chain the node would be in.
const ir::Node* middle_for(const ir::Graph& graph, const ir::Node& node) {
  if (ends_chain(graph, &node) && is_middle(graph, before(graph, node))) {
    return before(graph, node);
  }
  if (!is_head(graph, &node)) {
    return &node;
  }
  const ir::Node* next = after(graph, node);
  return is_stem(graph, &node) && is_tail(graph, next) ? after(graph, *next) : next;
}

/// A lowered chain.
struct Stages {
  struct Convolution {
    ConvLayer layer;
    std::size_t input_count;
  };

  std::vector<Convolution> convolutions;
  std::optional<ir::Pool> pool;
  Dims pool_input;

  void operator()(Planner& planner, const ir::Node& node) const {
    std::vector<ConvPlan> plans;
    std::span<const ir::ValueId> inputs = node.inputs;
    for (const auto& [layer, input_count] : convolutions) {
      plans.push_back(layer.plan(planner, inputs.first(input_count)));
      inputs = inputs.subspan(input_count);
    }
    plan_conv_input(planner, node.inputs[0], plans.front());
    const auto middle = std::ranges::find_if(plans, &ConvPlan::is_depthwise) - plans.begin();
    const auto stage = [&](std::ptrdiff_t i) {
      return i >= 0 && i < std::ssize(plans) ? std::optional(std::move(plans[i])) : std::nullopt;
    };
    ChainPlan chain{stage(middle - 2),
                    stage(middle - 1),
                    *stage(middle),
                    stage(middle + 1),
                    {},
                    planner.matrix_output(node.output(), channels_last(4))};
    if (pool) {
      chain.pool.emplace(planner, *pool, planner.bindings()(pool_input),
                         planner.shape(node.output()));
    }
    plan_stages(planner, std::move(chain));
  }
};

}  // namespace

std::vector<const ir::Node*> find_conv_chain(const ir::Graph& graph, const ir::Node& node) {
  const ir::Node* middle = middle_for(graph, node);
  if (!is_middle(graph, middle)) {
    return {};
  }
  std::vector<const ir::Node*> chain{middle};
  if (const ir::Node* head = before(graph, *middle); is_head(graph, head)) {
    chain.insert(chain.begin(), head);
    if (is_tail(graph, head) && is_stem(graph, before(graph, *head))) {
      chain.insert(chain.begin(), before(graph, *head));
    }
  }
  if (const ir::Node* last = after(graph, *middle); ends_chain(graph, last)) {
    chain.push_back(last);
  }
  return chain.size() > 1 ? chain : std::vector<const ir::Node*>{};
}

PlanFunction lower_conv_chain(std::span<Lowering> stages, ir::ValueIds& inputs) {
  Stages lowered;
  for (Lowering& stage : stages) {
    if (const auto* pool = stage.op().as<ir::Pool>()) {
      lowered.pool = *pool;
      lowered.pool_input = stage.input_type(0).shape;
      continue;
    }
    if (!lowered.convolutions.empty()) {
      stage.absorb(0);
    }
    lowered.convolutions.push_back({ConvLayer(stage), stage.inputs().size()});
    inputs.insert(inputs.end(), stage.inputs().begin(), stage.inputs().end());
  }
  return lowered;
}

}  // namespace offramp::cpu
