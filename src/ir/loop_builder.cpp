#include "ir/loop_builder.hpp"

#include <limits>

#include "ir/ops/control.hpp"
#include "ir/ops/sizes.hpp"
#include "ir/ops/support.hpp"
#include "ir/rewrite.hpp"
#include "support/ranges.hpp"

namespace offramp::ir {
namespace {

const DimValues* as_sizes(Wire value) {
  return value.builder().graph().produced_by<DimValues>(value.id());
}

bool is_passed(Wire value) {
  return value && value.constant() == nullptr && as_sizes(value) == nullptr;
}

/// Widens `assumed` to cover `found`, and says whether that changed it.
bool widen(Type& assumed, const Type& found) {
  const Type wider = common_type(assumed, found);
  bool changed = wider.dtype != assumed.dtype || wider.kind != assumed.kind ||
                 wider.ranked != assumed.ranked || wider.optional != assumed.optional;
  for (int axis = 0; axis < wider.rank(); ++axis) {
    changed |= wider.shape[axis].is_unknown() && !assumed.shape[axis].is_unknown();
  }
  assumed = wider;
  return changed;
}

bool is_always_true(const Graph& graph, ValueId condition) {
  return scalar_constant(graph, condition).value_or(0) != 0;
}

Graph build_body(const Builder& outer, const LoopSpec& loop, const Types& carried_types) {
  Graph graph;
  Builder builder(graph, outer.sources());
  Iteration iteration{{builder, graph.add_input("iteration", {DType::Int64})}, {}, {}, {}};
  // Inside an iteration the condition is true, or there would be none.
  graph.add_input("condition", {DType::Bool});
  iteration.condition = {builder, builder.scalar(1, DType::Bool)};
  for (const Type& type : carried_types) {
    iteration.carried.emplace_back(builder, graph.add_input("carried", type));
  }
  iteration.captured = Captures(loop.captured).recreate(builder);
  const Wires results = loop.body(iteration);
  if (results.size() <= carried_types.size()) {
    require_count(results.size(), carried_types.size() + 1, "or more outputs from the body");
  }
  for (const Wire& result : results) {
    graph.add_output(graph.name(result.id()), result.id());
  }
  graph.compact();
  return graph;
}

Graph settle_body(const Builder& outer, const LoopSpec& loop) {
  auto types = transformed<Types>(loop.carried, [&](const Wire& value) { return value.type(); });
  while (true) {
    Graph body = build_body(outer, loop, types);
    bool changed = false;
    for (std::size_t i = 0; i < types.size(); ++i) {
      changed |= widen(types[i], body.type(body.outputs()[i + 1].value));
    }
    if (!changed) {
      return body;
    }
  }
}

}  // namespace

Wires Captures::passed() const {
  Wires inputs = values_;
  std::erase_if(inputs, [](Wire value) { return !is_passed(value); });
  return inputs;
}

Wires Captures::recreate(Builder& inner) const {
  Wires copies;
  for (const Wire& value : values_) {
    if (!value) {
      copies.emplace_back();
      continue;
    }
    const std::string& name = value.builder().graph().name(value.id());
    if (is_passed(value)) {
      copies.emplace_back(inner, inner.graph().add_input(name, value.type()));
    } else if (value.constant() != nullptr) {
      copies.emplace_back(inner, inner.graph().add_constant(*value.constant(), name));
    } else {
      copies.emplace_back(inner, inner.add(*as_sizes(value), {}));
    }
  }
  return copies;
}

Wires add_loop(Builder& outer, const LoopSpec& loop) {
  const Wire limit = loop.trip_limit
                         ? loop.trip_limit
                         : Wire(outer, outer.dim_value(std::numeric_limits<std::int64_t>::max()));
  const Wire condition =
      loop.condition ? loop.condition : Wire(outer, outer.scalar(1, DType::Bool));
  Loop op{std::make_shared<Graph>(settle_body(outer, loop)), static_cast<int>(loop.carried.size())};
  if (!loop.declared_results.empty()) {
    const std::size_t stacks = op.body->outputs().size() - 1 - loop.carried.size();
    const auto rows = std::span(loop.declared_results).last(stacks);
    op.declared_rows.assign(rows.begin(), rows.end());
  }
  const std::optional<Dims> trips = outer.known_dims(limit.id());
  if (loop.trip_limit && trips && trips->size() == 1 &&
      trips->front().lower_bound() < std::numeric_limits<std::int32_t>::max() &&
      is_always_true(outer.graph(), condition.id()) &&
      is_always_true(*op.body, op.body->outputs().front().value)) {
    op.trip_count = max(trips->front(), 0);
  }
  Wires inputs = loop.carried;
  inputs.insert(inputs.begin(), condition);
  for (const Wire& value : Captures(loop.captured).passed()) {
    inputs.push_back(value);
  }
  return limit.apply_multi(std::move(op), inputs);
}

}  // namespace offramp::ir
