#include "backends/cpu/ops/conv_chain.hpp"

#include "backends/cpu/ops/conv.hpp"
#include "backends/cpu/ops/fused.hpp"

namespace offramp::cpu {
namespace {

/// The pixels that a pointwise stage takes at once, where lines are shorter: eight register tiles.
constexpr Index min_strip_pixels = 48;
constexpr Index tasks_per_thread = 8;

/// Null unless the node is a two-dimensional convolution whose weights are constant.
const ir::Conv* conv_of(const ir::Graph& graph, const ir::Node* node) {
  if (node == nullptr) {
    return nullptr;
  }
  const auto* conv = head_of(*node).as<ir::Conv>();
  const bool fits =
      conv != nullptr && conv->window.rank() == 2 && graph.constant(node->inputs[1]) != nullptr;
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

/// Pointwise, or a stem: never one that Winograd's algorithm would serve better.
bool is_head(const ir::Graph& graph, const ir::Node* node) {
  const ir::Conv* conv = conv_of(graph, node);
  return conv != nullptr && conv->groups == 1 &&
         (conv->window.kernel == Shape{1, 1} ||
          graph.constant(node->inputs[1])->shape()[1] < few_channels);
}

bool is_tail(const ir::Graph& graph, const ir::Node* node) {
  const ir::Conv* conv = conv_of(graph, node);
  return conv != nullptr && conv->groups == 1 && conv->window.kernel == Shape{1, 1} &&
         conv->window.strides == Shape{1, 1} && conv->window.pads_before == Dims{0, 0} &&
         conv->window.pads_after == Dims{0, 0};
}

/// The node that makes this one's first input for it alone, or null.
const ir::Node* before(const ir::Graph& graph, const ir::Node& node) {
  const ir::ValueId input = node.inputs[0];
  const bool own = graph.producer(input) != ir::NodeId::None && graph.has_single_use(input);
  return own ? &graph.node(graph.producer(input)) : nullptr;
}

/// The node for which `before` gives this one, or null.
const ir::Node* after(const ir::Graph& graph, const ir::Node& node) {
  if (!graph.has_single_use(node.output())) {
    return nullptr;
  }
  const ir::Node& reader = graph.node(graph.uses(node.output()).front());
  return reader.inputs[0] == node.output() ? &reader : nullptr;
}

/// The stages of a chain at one shape.
struct ChainPlan {
  std::optional<ConvPlan> head;
  ConvPlan middle;
  std::optional<ConvPlan> tail;
  Matrix out = {};
};

/// Strips pay when what the stages hand on would not stay in the cache, and their weights do.
bool suits_strips(const Target& target, const ChainPlan& chain) {
  const WindowGeometry& geometry = chain.middle.geometry;
  const Index pixels = chain.head ? geometry.input_pixels() : geometry.output_pixels();
  const Index weights = (chain.head ? chain.head->weights.layout.size() : 0) +
                        (chain.tail ? chain.tail->weights.layout.size() : 0);
  // Every thread computes again the lines that its windows share with its neighbour's.
  const Index shared_lines = chain.head ? geometry.y.extent() - 1 : 0;
  return pixels * chain.middle.in_channels / target.threads > target.level2_floats() / 2 &&
         weights < target.level2_floats() / 2 &&
         geometry.batch * geometry.y.input >= target.threads * (4 * shared_lines + 1);
}

void plan_one_by_one(Planner& planner, ChainPlan chain) {
  const auto matrix_for = [&](const ConvPlan& conv) {
    const Index size = checked_multiply(conv.geometry.output_pixels(), conv.out_channels);
    return Matrix{planner.scratch_floats(size), conv.out_channels};
  };
  if (chain.head) {
    chain.middle.in = matrix_for(*chain.head);
    if (chain.head->geometry.output_pixels() > 0) {
      plan_direct(planner, std::move(*chain.head), chain.middle.in);
    }
  }
  const Matrix filtered = chain.tail ? matrix_for(chain.middle) : chain.out;
  plan_depthwise(planner, std::move(chain.middle), filtered);
  if (chain.tail) {
    chain.tail->in = filtered;
    plan_direct(planner, std::move(*chain.tail), chain.out);
  }
}

/// Takes a few lines at a time through all stages. Each thread keeps the head's latest lines in a
/// ring, and the depthwise results in a strip, so neither leaves its cache.
class StripChain {
 public:
  StripChain(Planner& planner, ChainPlan chain)
      : middle_(std::move(chain.middle)),
        out_(chain.out),
        stride_(round_up(middle_.out_channels, planner.target().kernels->lanes)),
        strip_lines_(divide_up(min_strip_pixels, x().output)),
        ring_lines_((strip_lines_ - 1) * y().stride + y().extent()),
        cursors_(planner.workspace(sizeof(Cursor))) {
    middle_.is_in_cache = chain.head.has_value();
    if (chain.head) {
      head_.emplace(planner, std::move(*chain.head), ring_lines_ * x().input);
      rings_ = planner.workspace(ring_lines_ * x().input * stride_ * sizeof(float));
      middle_.in.stride = stride_;
    }
    if (chain.tail) {
      tail_.emplace(planner, std::move(*chain.tail), strip_lines_ * x().output);
      strips_ = planner.workspace(strip_lines_ * x().output * stride_ * sizeof(float));
    }
  }

  void operator()(const Frame& frame) const {
    const int threads = frame.target().threads;
    for (int thread = 0; thread < threads; ++thread) {
      *frame.at<Cursor>(cursors_, thread) = {};
    }
    const Index per_sample = divide_up(y().output, strip_lines_);
    const Index strips = middle_.geometry.batch * per_sample;
    const Index tasks = std::min(strips, threads * tasks_per_thread);
    frame.team().run(tasks, [&](Index task, int thread) {
      const Index end = start_of_part(strips, tasks, task + 1);
      for (Index strip = start_of_part(strips, tasks, task); strip < end; ++strip) {
        const auto [sample, within] = divide(strip, per_sample);
        const Index first = within * strip_lines_;
        const Strip lines{sample, first, std::min(strip_lines_, y().output - first)};
        if (head_) {
          fill_ring(frame, lines, thread);
        }
        finish_strip(frame, lines, thread);
      }
    });
  }

 private:
  /// Output lines of one sample.
  struct Strip {
    Index sample;
    Index first;
    Index count;
  };
  /// The input lines that a thread's ring holds, counted through all samples.
  struct Cursor {
    Index begin = 0;
    Index end = 0;
  };

  const WindowGeometry::Axis& y() const { return middle_.geometry.y; }
  const WindowGeometry::Axis& x() const { return middle_.geometry.x; }

  static ProductGrid::Task all_columns(const DirectConv& conv, Index row, Index rows) {
    const PanelLayout& layout = conv.plan().weights.layout;
    return {0, row, rows, 0, layout.panels(), 0, layout.columns};
  }

  void fill_ring(const Frame& frame, const Strip& strip, int thread) const {
    const auto line_at = [&](Index source) {
      return strip.sample * y().input + std::clamp<Index>(source, 0, y().input);
    };
    const Cursor needed{line_at(y().source(strip.first, 0)),
                        line_at(y().source(strip.first + strip.count - 1, y().kernel - 1) + 1)};
    const Cursor held = std::exchange(*frame.at<Cursor>(cursors_, thread), needed);
    Index line = held.begin <= needed.begin ? std::max(held.end, needed.begin) : needed.begin;
    while (line < needed.end) {
      const Index slot = divide(line, ring_lines_).remainder;
      const Index count = std::min(needed.end - line, ring_lines_ - slot);
      const ProductGrid::Task task = all_columns(*head_, line * x().input, count * x().input);
      head_->compute(frame, task, head_->find_rows(frame, task, thread),
                     frame.at(rings_, thread) + slot * x().input * stride_, stride_);
      line += count;
    }
  }

  void finish_strip(const Frame& frame, const Strip& strip, int thread) const {
    const float* in = head_ ? frame.at(rings_, thread) : frame.at(middle_.in.location);
    const auto input_line = [&](Index line) {
      return in +
             (head_ ? divide(line, ring_lines_).remainder : line) * x().input * middle_.in.stride;
    };
    const Index first = strip.sample * y().output + strip.first;
    float* out = frame.at(out_.location) + first * x().output * out_.stride;
    float* filtered = tail_ ? frame.at(strips_, thread) : out;
    const Index stride = tail_ ? stride_ : out_.stride;
    for (Index i = 0; i < strip.count; ++i) {
      compute_depthwise_line(frame, middle_, first + i, {0, middle_.out_channels}, input_line,
                             filtered + i * x().output * stride, stride);
    }
    if (tail_) {
      tail_->compute(frame, all_columns(*tail_, first * x().output, strip.count * x().output),
                     LeftRows{.data = filtered, .stride = stride}, out, out_.stride);
    }
  }

  std::optional<DirectConv> head_;
  ConvPlan middle_;
  std::optional<DirectConv> tail_;
  Matrix out_;
  /// From pixel to pixel in the rings and strips.
  Index stride_;
  Index strip_lines_;
  Index ring_lines_;
  Workspace cursors_;
  Workspace rings_;
  Workspace strips_;
};

struct Stage {
  ConvLayer layer;
  std::size_t input_count;
};

void plan_chain(Planner& planner, const ir::Node& node, const std::vector<Stage>& stages) {
  std::vector<ConvPlan> plans;
  std::span<const ir::ValueId> inputs = node.inputs;
  for (const Stage& stage : stages) {
    plans.push_back(stage.layer.plan(planner, inputs.first(stage.input_count)));
    inputs = inputs.subspan(stage.input_count);
  }
  plan_conv_input(planner, node.inputs[0], plans.front());
  const std::size_t middle = plans.front().is_depthwise ? 0 : 1;
  const auto stage = [&](std::size_t i) {
    return i < plans.size() ? std::optional(std::move(plans[i])) : std::nullopt;
  };
  ChainPlan chain{stage(middle - 1), *stage(middle), stage(middle + 1),
                  planner.matrix_output(node.output(), channels_last(4))};
  if (suits_strips(planner.target(), chain)) {
    planner.add("conv depthwise chain", StripChain(planner, std::move(chain)));
  } else {
    plan_one_by_one(planner, std::move(chain));
  }
}

}  // namespace

std::vector<const ir::Node*> find_conv_chain(const ir::Graph& graph, const ir::Node& node) {
  if (conv_of(graph, &node) == nullptr) {
    return {};
  }
  const ir::Node* middle = &node;
  if (is_tail(graph, &node) && is_middle(graph, before(graph, node))) {
    middle = before(graph, node);
  } else if (is_head(graph, &node)) {
    middle = after(graph, node);
  }
  if (!is_middle(graph, middle)) {
    return {};
  }
  std::vector<const ir::Node*> chain{middle};
  if (is_head(graph, before(graph, *middle))) {
    chain.insert(chain.begin(), before(graph, *middle));
  }
  if (is_tail(graph, after(graph, *middle))) {
    chain.push_back(after(graph, *middle));
  }
  return chain.size() > 1 ? chain : std::vector<const ir::Node*>{};
}

PlanFunction lower_conv_chain(std::span<Lowering> stages, ir::ValueIds& inputs) {
  std::vector<Stage> layers;
  for (Lowering& stage : stages) {
    if (!layers.empty()) {
      stage.absorb(0);
    }
    layers.push_back({ConvLayer(stage), stage.inputs().size()});
    inputs.insert(inputs.end(), stage.inputs().begin(), stage.inputs().end());
  }
  return [layers = std::move(layers)](Planner& planner, const ir::Node& node) {
    plan_chain(planner, node, layers);
  };
}

}  // namespace offramp::cpu
