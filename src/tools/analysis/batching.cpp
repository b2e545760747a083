// Follows the batch axis through a graph, node by node. Every value is one of two kinds:
//
// - It is shared: neither its shape nor its elements depend on the rows, or on their number.
// - It holds rows: one axis has a multiple of the batch size, no other size depends on that, and
//   the positions that belong to a row hold just what a run of that row alone would put there.
//
// A node whose result cannot be shown to be either ends the analysis.

#include <algorithm>

#include "api/model_graph.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/lookup.hpp"
#include "ir/ops/resize.hpp"
#include "ir/ops/views.hpp"
#include "ir/symbols.hpp"
#include "offramp/tools.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tools/analysis/axis_flow.hpp"

namespace offramp {
namespace {

/// Position `i` of the axis belongs to row `(i / inner) % batch`. So [batch * heads] has an `inner`
/// of `heads`, and [length * batch] one of 1.
struct RowLayout {
  int axis = 0;
  Dim inner = 1;

  friend bool operator==(const RowLayout&, const RowLayout&) = default;
};

/// None for a value that is shared.
using Rows = std::optional<RowLayout>;
using RowsList = std::vector<Rows>;

[[noreturn]] void refuse_node(const ir::Node& node, std::string_view reason) {
  fail<InputError>("{} {}", describe(node), reason);
}

[[noreturn]] void refuse_shape(const ir::Graph& graph, const ir::Node& node, ir::ValueId result) {
  refuse_node(node, fmt::format("gives {}, in which the rows are not kept whole and apart",
                                graph.type(result)));
}

std::optional<Dim> exact_quotient(const Dim& dividend, const Dim& divisor) {
  const Dim quotient = floor_div(dividend, divisor);
  return divisor != 0 && quotient * divisor == dividend ? std::optional(quotient) : std::nullopt;
}

class RowTracker {
 public:
  explicit RowTracker(Dim batch) : batch_(std::move(batch)) {}

  /// The rows of the graph's outputs, given those of its inputs.
  RowsList through_graph(const ir::Graph& graph, const RowsList& inputs) const {
    RowsList values(graph.value_count());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      values[index(graph.inputs()[i].value)] = inputs[i];
    }
    for (const ir::NodeId id : graph.nodes()) {
      const ir::Node& node = graph.node(id);
      RowsList given;
      for (const ir::ValueId input : node.inputs) {
        given.push_back(input == ir::ValueId::None ? std::nullopt : values[index(input)]);
      }
      const RowsList results = through_node(graph, node, given);
      for (std::size_t i = 0; i < node.outputs.size(); ++i) {
        if (!fits(results[i], graph.type(node.outputs[i]))) {
          refuse_shape(graph, node, node.outputs[i]);
        }
        values[index(node.outputs[i])] = results[i];
      }
    }
    return transformed<RowsList>(graph.outputs(),
                                 [&](const ir::Port& it) { return values[index(it.value)]; });
  }

  /// Whether the batch size shows in the type just where `rows` says.
  bool fits(const Rows& rows, const ir::Type& type) const {
    for (int axis = 0; axis < type.rank(); ++axis) {
      const bool holds_rows = rows && rows->axis == axis;
      if (holds_rows ? !per_row(type.shape[axis]) : mentions_batch(type.shape[axis])) {
        return false;
      }
    }
    return !rows || (type.is_shaped_tensor() && rows->axis < type.rank());
  }

  /// How many positions each row has in an axis of this size; none unless all have the same.
  std::optional<Dim> per_row(const Dim& size) const {
    for (const Dim& count : {batch_, sliced_batch_}) {
      std::optional<Dim> share = exact_quotient(size, count);
      if (mentions_batch(size) && share && !mentions_batch(*share)) {
        return share;
      }
    }
    return std::nullopt;
  }

 private:
  bool mentions_batch(const Dim& dim) const { return contains(ir::symbols_in(dim), batch_); }

  /// Sizes that a view or a Resize only passes on to its result are checked there.
  bool computes_with_batch_size(const ir::Op& op) const {
    Dims used;
    if (const auto* slice = op.as<ir::Slice>()) {
      used = slice->starts;
    } else if (!op.traits().is_view && !op.is<ir::Resize>()) {
      op.collect_symbols(used);
    }
    return std::ranges::any_of(used, [&](const Dim& dim) { return mentions_batch(dim); });
  }

  RowsList through_node(const ir::Graph& graph, const ir::Node& node, const RowsList& given) const {
    if (const auto* choice = node.op.as<ir::If>()) {
      return through_if(node, *choice, given);
    }
    if (const auto* loop = node.op.as<ir::Loop>()) {
      return through_loop(node, *loop, given);
    }
    if (node.op.traits().is_random) {
      refuse_node(node, "may give other results from one run to the next");
    }
    if (computes_with_batch_size(node.op)) {
      refuse_node(node, "computes values from the batch size");
    }
    if (std::ranges::none_of(given, [](const Rows& rows) { return rows.has_value(); })) {
      return node.op.is<ir::Broadcast>() ? RowsList{repeated_for_rows(graph, node)}
                                         : RowsList(node.outputs.size());
    }
    if (!node.defines.empty()) {
      refuse_node(node, "takes a size from the values of all rows");
    }
    return {node.op.is<ir::Reshape>() ? through_reshape(graph, node, *given[0])
                                      : through_axes(graph, node, given)};
  }

  /// The first axis of the node's result that grows with the batch, and each row's share of it.
  Rows batch_axis_of(const ir::Graph& graph, const ir::Node& node) const {
    const Dims& shape = graph.type(node.output()).shape;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (std::optional<Dim> share = per_row(shape[axis])) {
        return RowLayout{axis, std::move(*share)};
      }
    }
    return std::nullopt;
  }

  /// A shared value that is broadcast to the batch size, such as a first state of zeros.
  Rows repeated_for_rows(const ir::Graph& graph, const ir::Node& node) const {
    Rows rows = batch_axis_of(graph, node);
    const Dims& source = graph.type(node.input(0)).shape;
    if (rows) {
      const auto axis = rows->axis - (graph.type(node.output()).rank() - std::ssize(source));
      if (axis >= 0 && source[axis] != 1) {
        refuse_node(node, "treats rows differently by their place in the batch");
      }
    }
    return rows;
  }

  /// In row-major order the elements form [before, batch, after], and a Reshape keeps that order.
  /// Its guard keeps their number, so it is enough that either `before` or `after` is kept.
  RowLayout through_reshape(const ir::Graph& graph, const ir::Node& node,
                            const RowLayout& rows) const {
    const std::span<const Dim> from = graph.type(node.input(0)).shape;
    const std::span<const Dim> to = graph.type(node.output()).shape;
    if (const Rows target = batch_axis_of(graph, node)) {
      const Dim& share = target->inner;
      const Dim after = rows.inner * product(from.subspan(rows.axis + 1));
      const std::optional<Dim> inner = exact_quotient(after, product(to.subspan(target->axis + 1)));
      if (inner && exact_quotient(share, *inner)) {
        return {target->axis, *inner};
      }
      const std::optional<Dim> before =
          exact_quotient(product(from.first(rows.axis)) * *per_row(from[rows.axis]), rows.inner);
      if (before == product(to.first(target->axis))) {
        return *target;
      }
    }
    refuse_shape(graph, node, node.output());
  }

  RowLayout through_axes(const ir::Graph& graph, const ir::Node& node,
                         const RowsList& given) const {
    const std::optional<AxisFlow> flow = axis_flow(graph, node);
    if (!flow) {
      refuse_node(node, "is not known to keep rows apart");
    }
    Rows result;
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (given[i]) {
        const RowLayout moved{flow->inputs[i][given[i]->axis], given[i]->inner};
        if (moved.axis == AxisFlow::mixed || (result && moved != *result)) {
          refuse_node(node, "works across the rows of a batch");
        }
        result = moved;
      }
    }
    const std::optional<Dim> share = per_row(graph.type(node.output()).shape[result->axis]);
    for (std::size_t i = 0; i < given.size(); ++i) {
      for (int axis = 0; axis < std::ssize(flow->inputs[i]); ++axis) {
        if (flow->inputs[i][axis] != result->axis) {
          continue;
        }
        const Dim& found = graph.type(node.inputs[i]).shape[axis];
        const bool holds_rows = given[i] && given[i]->axis == axis;
        if (holds_rows ? per_row(found) != share : found != 1 || !flow->broadcasts) {
          refuse_node(node, "treats rows differently by their place in the batch");
        }
      }
    }
    return *result;
  }

  RowsList through_nested(const ir::Node& node, const ir::Graph& graph,
                          const RowsList& given) const {
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (!fits(given[i], graph.type(graph.inputs()[i].value))) {
        refuse_node(node, "changes the number of rows");
      }
    }
    return through_graph(graph, given);
  }

  RowsList through_if(const ir::Node& node, const ir::If& choice, const RowsList& given) const {
    if (given[0]) {
      refuse_node(node, "takes one branch for all rows, by their values");
    }
    const RowsList captured(given.begin() + 1, given.end());
    RowsList results = through_nested(node, *choice.then_branch, captured);
    if (results != through_nested(node, *choice.else_branch, captured)) {
      refuse_node(node, "has branches that lay the rows out differently");
    }
    return results;
  }

  /// The node and its body take their inputs in the same order, and all rows make the same trips.
  RowsList through_loop(const ir::Node& node, const ir::Loop& loop, const RowsList& given) const {
    constexpr int first_carried = 2;
    RowsList results = through_nested(node, *loop.body, given);
    if (given[0] || given[1] || results[0]) {
      refuse_node(node, "ends for all rows at once, by their values");
    }
    results.erase(results.begin());
    for (int i = 0; i < std::ssize(results); ++i) {
      if (i < loop.carried_count && results[i] != given[first_carried + i]) {
        refuse_node(node, "lays the rows out differently from one trip to the next");
      }
      if (i >= loop.carried_count && results[i]) {
        ++results[i]->axis;
      }
    }
    return results;
  }

  Dim batch_;
  /// Models from TensorFlow slice an axis "to its end" by slicing to 10^9, which no batch reaches.
  Dim sliced_batch_ = min(batch_, 1'000'000'000);
};

Dim first_axis_of_inputs(const ir::Graph& graph) {
  if (graph.inputs().empty()) {
    throw InputError("expected one open first axis in all inputs, but the model has no inputs");
  }
  const Dims& first = graph.type(graph.inputs().front().value).shape;
  for (const ir::Port& input : graph.inputs()) {
    const ir::Type& type = graph.type(input.value);
    if (!type.is_shaped_tensor() || type.rank() == 0 || !type.shape[0].is_symbol() ||
        type.shape[0] != first[0] || !RowTracker(first[0]).fits(RowLayout(), type)) {
      fail<InputError>(
          "expected one open first axis in all inputs, whose size no other axis has, but '{}' is "
          "{}",
          input.name, type);
    }
  }
  return first[0];
}

/// A classifier's last node makes a map of each row of a matrix, so the matrix can stand for it.
ir::Graph without_final_maps(ir::Graph graph) {
  for (const ir::NodeId id : graph.nodes()) {
    const ir::Node& node = graph.node(id);
    if (node.op.is<ir::ZipMap>() && graph.uses(node.output()).empty()) {
      graph.replace_uses(node.output(), node.input(0));
    }
  }
  graph.compact();
  return graph;
}

}  // namespace

void require_independent_rows(const Model& model) {
  const ir::Graph graph = without_final_maps(ModelGraph::of(model));
  const RowTracker tracker(first_axis_of_inputs(graph));
  const RowsList outputs =
      tracker.through_graph(graph, RowsList(graph.inputs().size(), RowLayout()));
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const ir::Port& output = graph.outputs()[i];
    const ir::Type& type = graph.type(output.value);
    if (outputs[i] != RowLayout() || tracker.per_row(type.shape[0]) != Dim(1)) {
      const ir::NodeId maker = graph.producer(output.value);
      fail<InputError>("expected the inputs' one open first axis in all outputs, but '{}'{} is {}",
                       output.name,
                       maker == ir::NodeId::None ? "" : " of " + describe(graph.node(maker)), type);
    }
  }
}

}  // namespace offramp
