// A channels-last model reaches us with a Transpose on each side of every convolution and pool.
// Between them lie regions of ops that work in any layout. Computing such a region channels-first
// makes the transposes on its border cancel, and brings each convolution next to its epilogue.

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "ir/ops/activation.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/conv.hpp"
#include "ir/ops/norm.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/pool.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/reduce.hpp"
#include "ir/ops/resize.hpp"
#include "ir/ops/softmax.hpp"
#include "ir/ops/views.hpp"
#include "passes/match.hpp"
#include "passes/quantized/group.hpp"
#include "passes/rewrites.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

constexpr int least_image_rank = 3;

AxisOrder channels_first(int rank) {
  return inverse(channels_last(rank));
}

bool is_image_op(const Op& op) {
  return op.is<Conv>() || op.is<ConvTranspose>() || op.is<Pool>() || op.is<Resize>() ||
         op.is<GroupNorm>();
}

bool is_per_element(const Op& op) {
  return op.is<Unary>() || op.is<Binary>() || op.is<Select>() || op.is<Cast>() ||
         op.is<Activation>();
}

/// The inputs that have the result's layout, as opposed to scales or a fill value.
std::span<const ValueId> laid_out_inputs(const Node& node) {
  return std::span(node.inputs)
      .first(is_per_element(node.op) || node.op.is<Concat>() ? node.inputs.size() : 1);
}

/// Whether a transposition of `shape` leaves the elements in their order.
bool moves_only_unit_axes(const Dims& shape, const AxisOrder& order) {
  AxisOrder others = order;
  std::erase_if(others, [&](int axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(others);
}

Dims with_rank(Dims shape, int rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

bool is_transpose(const Graph& graph, const Node& node, bool to_channels_last) {
  const auto* transpose = node.op.as<Transpose>();
  const int rank = transpose == nullptr ? 0 : graph.type(node.output()).rank();
  return rank >= least_image_rank &&
         transpose->order == (to_channels_last ? channels_last(rank) : channels_first(rank));
}

bool is_made_channels_last(const Graph& graph, ValueId value) {
  return graph.producer(value) != NodeId::None &&
         is_transpose(graph, graph.producing_node(value), true);
}

/// The result of a Transpose that makes `value` channels-first, if the graph has one already.
std::optional<ValueId> channels_first_twin(const Graph& graph, ValueId value) {
  for (const NodeId reader : graph.uses(value)) {
    if (is_transpose(graph, graph.node(reader), false)) {
      return graph.node(reader).output();
    }
  }
  return std::nullopt;
}

template <class T>
T on_axis(T op, const AxisOrder& places) {
  op.axis = op.axis >= 0 && op.axis < std::ssize(places) ? places[op.axis] : 0;
  return op;
}

/// The same op for channels-first operands, if it works in any layout. Some ops do, but are quick
/// only along the last axis, or are part of a pattern; those count only if `is_bold`.
std::optional<Op> channels_first_op(const Graph& graph, const Node& node, bool is_bold) {
  const Op& op = node.op;
  const int rank = node.outputs.size() == 1 ? graph.type(node.output()).rank() : 0;
  if (rank < least_image_rank || !node.defines.empty() || dequantizes_weights(graph, node)) {
    return std::nullopt;
  }
  const AxisOrder order = channels_first(rank);
  const AxisOrder places = channels_last(rank);
  if (is_per_element(op)) {
    return op;
  }
  if (const auto* quantize = op.as<Quantize>(); quantize != nullptr && quantize->block_size == 0) {
    return graph.type(node.input(1)).rank() == 0 ? op : on_axis(*quantize, places);
  }
  if (const auto* restore = op.as<Dequantize>(); restore != nullptr && restore->block_size == 0) {
    return graph.type(node.input(1)).rank() == 0 ? op : on_axis(*restore, places);
  }
  if (const auto* concat = op.as<Concat>()) {
    return on_axis(*concat, places);
  }
  if (const auto* pad = op.as<Pad>()) {
    return Pad{pad->mode, permuted(pad->before, order), permuted(pad->after, order)};
  }
  if (const auto* slice = op.as<Slice>()) {
    return Slice{permuted(slice->starts, order), permuted(slice->steps, order),
                 permuted(slice->sizes, order)};
  }
  if (const auto* reduce = op.as<Reduce>()) {
    std::vector<int> axes = permuted(places, reduce->axes);
    std::ranges::sort(axes);
    return Reduce{reduce->kind, std::move(axes)};
  }
  if (const auto* softmax = op.as<Softmax>(); softmax != nullptr && is_bold) {
    return on_axis(*softmax, places);
  }
  if (const auto* reshape = op.as<Reshape>(); reshape != nullptr && is_bold) {
    const Dims& before = graph.type(node.input(0)).shape;
    if (before.size() >= least_image_rank && before.front() == reshape->shape.front() &&
        before.back() == reshape->shape.back()) {
      return Reshape{permuted(reshape->shape, order)};
    }
  }
  return std::nullopt;
}

/// The values of a graph, in sets that must have one layout unless a Transpose is added.
class LayoutRegions {
 public:
  LayoutRegions(const Graph& graph, bool is_bold)
      : graph_(&graph),
        parents_(graph.value_count()),
        is_image_(graph.value_count(), false),
        is_epilogue_(graph.value_count(), false),
        moved_ops_(graph.node_count()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for (const NodeId id : graph.nodes()) {
      add(id, is_bold);
    }
    for (const NodeId id : graph.nodes()) {
      if (const Node& node = graph.node(id); is_image_op(node.op)) {
        is_image_[root_of(node.input(0))] = is_image_[root_of(node.output())] = true;
      }
    }
  }

  /// Whether a convolution or its like reads or writes the value's set, which is so channels-first.
  bool is_image(ValueId value) { return is_image_[root_of(value)]; }
  bool is_member(NodeId id) const {
    return id != NodeId::None && moved_ops_[index(id)].has_value();
  }
  const Op& moved_op(NodeId id) const { return *moved_ops_[index(id)]; }

  /// The nodes of each set that is no image, in topological order.
  std::map<std::size_t, std::vector<NodeId>> candidates() {
    std::map<std::size_t, std::vector<NodeId>> regions;
    for (const NodeId id : graph_->nodes()) {
      if (is_member(id) && !is_image(graph_->node(id).output())) {
        regions[root_of(graph_->node(id).output())].push_back(id);
      }
    }
    return regions;
  }

  /// Whether an input joins its reader's set. Weights and operands of a lower rank do not.
  bool is_joined(const Node& reader, ValueId input) const {
    return !is_weight(*graph_, input) &&
           (reader.op.is<Reshape>() ||
            graph_->type(input).rank() == graph_->type(reader.output()).rank());
  }

 private:
  std::size_t root_of(ValueId value) {
    std::size_t at = index(value);
    while (parents_[at] != at) {
      at = parents_[at] = parents_[parents_[at]];
    }
    return at;
  }

  /// The bias, the activation and the Quantize after a product stay with it.
  bool continues_epilogue(const Node& node) const {
    const auto is_fixed_or_chain = [&](ValueId input) {
      return is_weight(*graph_, input) ||
             (is_epilogue_[index(input)] && graph_->has_single_use(input));
    };
    return (is_per_element(node.op) || node.op.is<Quantize>()) &&
           std::ranges::all_of(laid_out_inputs(node), is_fixed_or_chain);
  }

  void add(NodeId id, bool is_bold) {
    const Node& node = graph_->node(id);
    std::optional<Op> moved = channels_first_op(*graph_, node, is_bold);
    if (moved && !continues_epilogue(node)) {
      moved_ops_[index(id)] = std::move(moved);
      for (const ValueId input : laid_out_inputs(node)) {
        if (is_joined(node, input)) {
          parents_[root_of(input)] = root_of(node.output());
        }
      }
    } else if (node.outputs.size() == 1) {
      is_epilogue_[index(node.output())] =
          !is_image_op(node.op) && !node.op.traits().only_moves_data;
    }
  }

  const Graph* graph_;
  std::vector<std::size_t> parents_;
  std::vector<bool> is_image_;
  /// Whether some other op than an image's computes the value, and could fuse what follows it.
  std::vector<bool> is_epilogue_;
  std::vector<std::optional<Op>> moved_ops_;
};

/// What turning a region channels-first would do to the transposes on its border.
struct Balance {
  int removed = 0;
  int added = 0;
  bool follows_image = false;
  bool feeds_image = false;
  /// Whether it has an op that a convolution after it can take in.
  bool has_prologue = false;

  bool is_worthwhile(bool is_bold) const {
    if (is_bold) {
      return follows_image && feeds_image && removed > added;
    }
    return (follows_image || feeds_image) &&
           (removed > added || (removed == added && (follows_image || has_prologue)));
  }
};

Balance balance_of(const Graph& graph, LayoutRegions& regions, const std::vector<NodeId>& region) {
  Balance balance;
  const auto count_added = [&](ValueId value, int rank) {
    const Dims shape = with_rank(graph.type(value).shape, rank);
    balance.added += moves_only_unit_axes(shape, channels_first(rank)) ? 0 : 1;
  };
  const auto is_inside = [&](NodeId reader) { return std::ranges::binary_search(region, reader); };
  std::set<ValueId> entries;
  for (const NodeId id : region) {
    const Node& node = graph.node(id);
    const int rank = graph.type(node.output()).rank();
    balance.has_prologue = balance.has_prologue || node.op.is<Pad>() || node.op.is<Dequantize>();
    for (const ValueId input : laid_out_inputs(node)) {
      if (is_weight(graph, input) || is_inside(graph.producer(input)) ||
          !entries.insert(input).second) {
        continue;
      }
      if (regions.is_joined(node, input) && is_made_channels_last(graph, input)) {
        balance.removed +=
            !graph.is_output(input) && std::ranges::all_of(graph.uses(input), is_inside) ? 1 : 0;
        balance.follows_image = balance.follows_image || regions.is_image(source_of(graph, input));
      } else if (!regions.is_joined(node, input) || !channels_first_twin(graph, input)) {
        count_added(input, node.op.is<Reshape>() ? graph.type(input).rank() : rank);
      }
    }
    bool is_read_outside = graph.is_output(node.output());
    for (const NodeId reader : graph.uses(node.output())) {
      if (is_transpose(graph, graph.node(reader), false)) {
        ++balance.removed;
        balance.feeds_image = balance.feeds_image || regions.is_image(graph.node(reader).output());
      } else {
        is_read_outside = is_read_outside || !is_inside(reader);
      }
    }
    if (is_read_outside) {
      count_added(node.output(), rank);
    }
  }
  return balance;
}

/// Builds the nodes of one region anew, and makes their readers read those.
class RegionMover {
 public:
  explicit RegionMover(Graph& graph) : graph_(&graph) {}

  void move(const std::vector<NodeId>& region, const LayoutRegions& regions) {
    for (const NodeId id : region) {
      const Node& node = graph_->node(id);
      Builder builder(*graph_, id);
      ValueIds inputs = node.inputs;
      for (ValueId& input : std::span(inputs).first(laid_out_inputs(node).size())) {
        input = moved(builder, input, builder.rank(node.op.is<Reshape>() ? input : node.output()));
      }
      moved_[node.output()] = add_like(builder, node, regions.moved_op(id), std::move(inputs));
    }
    for (const NodeId id : region) {
      hand_over(id);
    }
  }

 private:
  static ValueId transposed(Builder& builder, ValueId value, const AxisOrder& order) {
    const Dims& shape = builder.shape(value);
    return moves_only_unit_axes(shape, order) ? builder.reshape(value, permuted(shape, order))
                                              : builder.transpose(value, order);
  }

  ValueId add_like(Builder& builder, const Node& node, Op op, ValueIds inputs) const {
    const ValueId result = builder.add(std::move(op), std::move(inputs));
    if (node.keep_precision && graph_->producer(result) != NodeId::None) {
      graph_->set_keep_precision(graph_->producer(result));
    }
    return result;
  }

  ValueId moved(Builder& builder, ValueId value, int rank) {
    const bool has_rank = builder.rank(value) == rank;
    if (const auto found = moved_.find(value); has_rank && found != moved_.end()) {
      return found->second;
    }
    if (product(builder.shape(value)) == 1) {
      return value;
    }
    if (has_rank && is_made_channels_last(*graph_, value)) {
      return source_of(*graph_, value);
    }
    if (const auto twin = has_rank ? channels_first_twin(*graph_, value) : std::nullopt) {
      return moved_[value] = *twin;
    }
    // Quantised weights are moved as integers, so that their Dequantize stays next to its reader.
    if (const auto weight = match_dequantize(*graph_, value); weight && is_weight(*graph_, value)) {
      return builder.add(graph_->producing_node(value).op,
                         {moved(builder, weight->stored, rank), weight->scale, weight->zero_point});
    }
    const ValueId result =
        transposed(builder, builder.reshape(value, with_rank(builder.shape(value), rank)),
                   channels_first(rank));
    return has_rank ? moved_[value] = result : result;
  }

  /// Nodes come in topological order, so the inputs of this one are channels-last again. What
  /// nothing reads is dropped later.
  void hand_over(NodeId id) {
    const Node& node = graph_->node(id);
    const ValueId old = node.output();
    const ValueId now = moved_.at(old);
    for (const NodeId reader : std::vector(graph_->uses(old))) {
      if (is_transpose(*graph_, graph_->node(reader), false)) {
        graph_->replace_uses(graph_->node(reader).output(), now);
      }
    }
    // For readers outside, the integers are transposed, and a Dequantize stays next to them.
    if (!node.op.is<Dequantize>()) {
      Builder builder(*graph_, id);
      graph_->replace_uses(old, transposed(builder, now, channels_last(builder.rank(now))));
    }
  }

  Graph* graph_;
  std::map<ValueId, ValueId> moved_;
};

bool move_regions(Graph& graph, bool is_bold) {
  LayoutRegions regions(graph, is_bold);
  auto chosen = regions.candidates();
  std::erase_if(chosen, [&](const auto& entry) {
    return !balance_of(graph, regions, entry.second).is_worthwhile(is_bold);
  });
  for (const auto& [root, region] : chosen) {
    RegionMover(graph).move(region, regions);
  }
  if (!chosen.empty()) {
    graph.compact();
  }
  return !chosen.empty();
}

/// The one pixel of a pooled image, which squeeze and excitation reshapes, needs no Transpose.
bool reshape_single_pixels(Graph& graph) {
  LayoutRegions regions(graph, false);
  std::vector<NodeId> chosen;
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph.node(id);
    if (((is_transpose(graph, node, true) && regions.is_image(node.input(0))) ||
         (is_transpose(graph, node, false) && regions.is_image(node.output()))) &&
        moves_only_unit_axes(graph.type(node.input(0)).shape, node.op.as<Transpose>()->order)) {
      chosen.push_back(id);
    }
  }
  for (const NodeId id : chosen) {
    graph.set_op(id, Reshape{graph.type(graph.node(id).output()).shape});
  }
  return !chosen.empty();
}

}  // namespace

bool sink_transposes(Graph& graph) {
  const auto has_node = [&](const auto& test) {
    return std::ranges::any_of(graph.nodes(), [&](NodeId id) { return test(graph.node(id).op); });
  };
  if (!has_node(is_image_op) || !has_node([](const Op& op) { return op.is<Transpose>(); })) {
    return false;
  }
  bool has_changed = move_regions(graph, false);
  has_changed = move_regions(graph, true) || has_changed;
  return reshape_single_pixels(graph) || has_changed;
}

}  // namespace offramp::passes
