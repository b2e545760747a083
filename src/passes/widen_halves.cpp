#include "passes/widen_halves.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/graph_copy.hpp"
#include "ir/ops/bit_cast.hpp"
#include "ir/ops/concat.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/custom.hpp"
#include "ir/ops/elementwise.hpp"
#include "ir/ops/failure.hpp"
#include "ir/ops/gather.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/quantize.hpp"
#include "ir/ops/scatter.hpp"
#include "passes/match.hpp"
#include "support/ranges.hpp"
#include "tensor/file_buffer.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

bool needs_its_own_types(const Op& op) {
  return op.is<BitCast>() || op.is<Custom>() || op.is<Deferred>() || op.is<Elementwise>() ||
         op.is<Failure>() || op.is<Quantize>();
}

bool only_moves(const Op& op) {
  const auto* elements = op.as<ScatterElements>();
  const auto* slices = op.as<ScatterNd>();
  return op.traits().is_view || op.is<Concat>() || op.is<Gather>() || op.is<GatherElements>() ||
         op.is<GatherNd>() || op.is<Pad>() || op.is<Select>() ||
         (elements != nullptr && !elements->combine) || (slices != nullptr && !slices->combine);
}

/// Each widened node is followed by an implicit Cast to its old type. Later nodes look through
/// that, so it lasts only if something needs the narrow value.
class Widener {
 public:
  Widener(Graph& graph, std::span<const DType> types) : graph_(&graph), types_(types) {}

  bool widen_nodes() {
    bool changed = false;
    for (const NodeId id : graph_->nodes()) {
      const Node& node = graph_->node(id);
      const auto is_half = [&](ValueId value) { return is_narrow(value); };
      if (std::ranges::any_of(node.inputs, is_half) || std::ranges::any_of(node.outputs, is_half)) {
        changed = (node.op.is<Cast>() ? bypass_rounding(id) : widen_node(id)) || changed;
      }
    }
    return changed;
  }

 private:
  bool is_narrow(const Type& type) const { return contains(types_, type.dtype); }
  bool is_narrow(ValueId value) const {
    return value != ValueId::None && is_narrow(graph_->type(value));
  }

  /// Whether all of the values that are, or may turn out to be, narrow can be cast.
  bool can_widen(const Graph& owner, const ValueIds& values) const {
    return std::ranges::all_of(values, [&](ValueId value) {
      return value == ValueId::None || owner.type(value).is_shaped_tensor() ||
             (owner.type(value).dtype != DType::Undefined && !is_narrow(owner.type(value)));
    });
  }

  /// What a narrow value was rounded from; `None` if the model itself stores or casts it.
  ValueId unrounded(ValueId value) const {
    const auto* cast = is_narrow(value) ? graph_->produced_by<Cast>(value) : nullptr;
    return cast != nullptr && cast->is_implicit ? graph_->producing_node(value).input(0)
                                                : ValueId::None;
  }

  ValueId add_cast(ValueId value, const Cast& cast, const Sources& sources) {
    return graph_->node(graph_->add_node(cast, {value}, sources)).output();
  }

  ValueId widened(ValueId value, const Sources& sources) {
    if (!is_narrow(value)) {
      return value;
    }
    const ValueId source = unrounded(value) == ValueId::None ? value : unrounded(value);
    if (graph_->type(source).dtype == DType::Float32) {
      return source;
    }
    const auto [entry, is_new] = casts_.try_emplace(source);
    if (is_new) {
      // Folding a Cast would keep a weight in memory beside its packed form.
      const Tensor* weight = source == value ? graph_->constant(source) : nullptr;
      const std::optional<Tensor> wide =
          weight != nullptr ? widened_when_read(*weight) : std::nullopt;
      entry->second = wide ? graph_->add_constant(*wide, graph_->name(source))
                           : add_cast(source, {DType::Float32}, sources);
    }
    return entry->second;
  }

  Type widened(Type type) const {
    type.dtype = is_narrow(type) ? DType::Float32 : type.dtype;
    return type;
  }

  ValueId rounded(ValueId wide, DType dtype, const Sources& sources) {
    return graph_->type(wide).dtype == dtype
               ? wide
               : add_cast(wide, {.to = dtype, .is_implicit = true}, sources);
  }

  bool bypass_rounding(NodeId id) {
    const Node& node = graph_->node(id);
    const ValueId source = unrounded(node.input(0));
    if (source == ValueId::None) {
      return false;
    }
    const Cast& cast = *node.op.as<Cast>();
    const bool is_needed = cast.to != graph_->type(source).dtype;
    graph_->replace_uses(node.output(), is_needed ? add_cast(source, cast, node.sources) : source);
    return true;
  }

  /// A copy of a nested graph with float32 for its narrow ports; null if they cannot all be cast.
  GraphPtr with_wide_ports(const Graph& nested) const {
    if (!can_widen(nested, values_of(nested.inputs())) ||
        !can_widen(nested, values_of(nested.outputs()))) {
      return nullptr;
    }
    const auto result = std::make_shared<Graph>();
    Widener inner(*result, types_);
    GraphCopier copier(nested, *result);
    for (const auto& [name, value] : nested.inputs()) {
      const Type& type = nested.type(value);
      copier.set(value, inner.rounded(result->add_input(name, widened(type)), type.dtype, {}));
    }
    for (const NodeId id : nested.nodes()) {
      copier.copy_node(id);
    }
    for (const Guard& guard : nested.guards()) {
      result->add_guard(guard);
    }
    for (const auto& [name, value] : nested.outputs()) {
      const ValueId copy = copier.copy_of(value);
      result->add_output(name,
                         inner.is_narrow(copy) ? inner.add_cast(copy, {DType::Float32}, {}) : copy);
    }
    inner.widen_nodes();
    result->compact();
    return result;
  }

  /// The op as it is for float32 values; none if the node must keep its types.
  std::optional<Op> wide_form(const Node& node) const {
    const auto is_computed = [&](ValueId input) { return unrounded(input) != ValueId::None; };
    if (needs_its_own_types(node.op) || !can_widen(*graph_, node.inputs) ||
        !can_widen(*graph_, node.outputs) ||
        (only_moves(node.op) && std::ranges::none_of(node.inputs, is_computed))) {
      return std::nullopt;
    }
    if (const auto* op = node.op.as<Dequantize>()) {
      return Dequantize{widened(graph_->type(node.output())).dtype, op->axis, op->block_size};
    }
    if (const auto* op = node.op.as<If>()) {
      const If wide{with_wide_ports(*op->then_branch), with_wide_ports(*op->else_branch)};
      return wide.then_branch && wide.else_branch ? std::optional<Op>(wide) : std::nullopt;
    }
    if (const auto* op = node.op.as<Loop>()) {
      Loop wide = *op;
      wide.body = with_wide_ports(*op->body);
      return wide.body ? std::optional<Op>(std::move(wide)) : std::nullopt;
    }
    return node.op;
  }

  bool widen_node(NodeId id) {
    const Node& old = graph_->node(id);
    std::optional<Op> op = wide_form(old);
    if (!op) {
      return false;
    }
    Node node = old;
    node.op = *std::move(op);
    for (ValueId& input : node.inputs) {
      input = widened(input, old.sources);
    }
    auto types = transformed<Types>(
        old.outputs, [&](const ValueId output) { return widened(graph_->type(output)); });
    const Node& wide = graph_->node(graph_->add_inferred_node(std::move(node), std::move(types)));
    for (std::size_t i = 0; i < old.outputs.size(); ++i) {
      const DType dtype = graph_->type(old.outputs[i]).dtype;
      graph_->replace_uses(old.outputs[i], rounded(wide.outputs[i], dtype, old.sources));
    }
    graph_->remove_node(id);
    return true;
  }

  Graph* graph_;
  std::span<const DType> types_;
  std::unordered_map<ValueId, ValueId> casts_;
};

}  // namespace

bool widen_halves(Graph& graph, std::span<const DType> types) {
  if (!Widener(graph, types).widen_nodes()) {
    return false;
  }
  graph.compact();
  return true;
}

}  // namespace offramp::passes
