// Ops that run other subgraphs. Variables go in and out of them as further values.

#include <algorithm>
#include <array>

#include "formats/branches.hpp"
#include "formats/tflite/ops/table.hpp"
#include "formats/tflite/scope.hpp"
#include "ir/loop_builder.hpp"
#include "ir/rewrite.hpp"

namespace offramp::tflite {
namespace {

/// Carries the variables that have a value where a node stands through the graphs that it owns.
class CarriedVariables {
 public:
  explicit CarriedVariables(Node& node) : node_(&node), outer_(node.scope().variables()) {
    const std::vector<bool>& has_effects = node.scope().session().has_effects;
    may_change_ =
        std::ranges::any_of(node.definition().subgraphs, [&](int i) { return has_effects[i]; });
  }

  bool may_change() const { return may_change_; }

  /// `others`, and then the values of `variables`.
  Wires after(Wires others, ir::Builder& builder, const Variables& variables) const {
    for (const auto& [handle, value] : outer_) {
      others.emplace_back(builder, variables.at(handle));
    }
    return others;
  }
  Wires after(Wires others) const { return after(std::move(others), *node_, outer_); }

  /// Takes the values of the variables off the end of `all`.
  Variables take_from(Wires& all) const {
    Variables variables;
    for (auto entry = outer_.rbegin(); entry != outer_.rend(); ++entry, all.pop_back()) {
      variables[entry->first] = all.back().id();
    }
    return variables;
  }

 private:
  Node* node_;
  Variables outer_;
  bool may_change_;
};

Wires call_here(Node& node, int subgraph, const Wires& arguments) {
  return node.scope().call(subgraph, node, arguments, node.scope().variables());
}

/// Runs `subgraphs[0]` if `conditions[0]` holds, or else goes on likewise; the last needs none.
/// `values` are the arguments, and then the variables.
Wires run_first_that_holds(Node& node, const CarriedVariables& carried, ir::Builder& builder,
                           std::span<const int> subgraphs, const Wires& conditions, Wires values) {
  if (conditions.empty()) {
    Variables variables = carried.take_from(values);
    const Wires results = node.scope().call(subgraphs[0], builder, values, variables);
    require_count(results.size(), node.output_count(), "outputs from a branch");
    return carried.may_change() ? carried.after(results, builder, variables) : results;
  }
  const auto count = std::ssize(values);
  const Wires captured = joined(values, {conditions.begin() + 1, conditions.end()});
  const auto body = [&](int side, ir::Builder& inner, const Wires& all) {
    return run_first_that_holds(node, carried, inner, subgraphs.subspan(side),
                                side == 0 ? Wires() : Wires(all.begin() + count, all.end()),
                                {all.begin(), all.begin() + count});
  };
  const std::optional<double> known = ir::scalar_constant(builder.graph(), conditions[0].id());
  return known ? body(*known != 0 ? 0 : 1, builder, captured)
               : formats::add_branches(conditions[0], captured, body);
}

Outputs run_branch(Node& node, const Wires& conditions) {
  const CarriedVariables carried(node);
  Wires results = run_first_that_holds(node, carried, node, node.definition().subgraphs, conditions,
                                       carried.after(node.all_stored(1)));
  if (carried.may_change()) {
    node.scope().variables() = carried.take_from(results);
  }
  return results;
}

Outputs branch(Node& node) {
  return run_branch(node, {node.stored(0).item()});
}

/// An index that is out of range chooses the last branch.
Outputs choose_branch(Node& node) {
  const auto count = std::ssize(node.definition().subgraphs);
  if (count < 1 || count > node.scope().session().options->limits.max_nesting) {
    fail<ModelError>("expected at least one branch and at most max_nesting, found {}", count);
  }
  const Wire index = node.stored(0).item();
  Wires conditions;
  for (std::int64_t i = 0; i + 1 < count; ++i) {
    conditions.push_back(equal(index, index.scalar_of(i)));
  }
  return run_branch(node, conditions);
}

/// For each value of a loop: whether its body gives it back as it came. The converter passes
/// weights that way, and only as constants of the body can they be packed.
std::vector<bool> unchanged_values(const Subgraph& body, std::size_t count) {
  require_count(body.inputs.size(), count, "inputs to the body");
  require_count(body.outputs.size(), count, "outputs from the body");
  std::vector<bool> is_unchanged;
  is_unchanged.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    is_unchanged.push_back(body.inputs[i].tensor == body.outputs[i].tensor);
  }
  return is_unchanged;
}

/// Those of `all` for which `marks` has `wanted`.
Wires marked(const Wires& all, const std::vector<bool>& marks, bool wanted) {
  Wires chosen;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (marks[i] == wanted) {
      chosen.push_back(all[i]);
    }
  }
  return chosen;
}

/// The inverse of `marked`.
Wires interleaved(const Wires& unmarked, const Wires& marked, const std::vector<bool>& marks) {
  std::array next = {unmarked.begin(), marked.begin()};
  return transformed<Wires>(marks, [&](bool mark) { return *next[mark ? 1 : 0]++; });
}

Outputs while_loop(Node& node) {
  Scope& scope = node.scope();
  const int test = node.definition().subgraphs[0];
  const int body = node.definition().subgraphs[1];
  const auto holds = [&](ir::Builder& builder, const Wires& values, Variables& variables) {
    const Wires results = scope.call(test, builder, values, variables);
    require_count(results.size(), 1, "output from the condition");
    return results[0].item();
  };
  const Wire first = holds(node, node.all_stored(), scope.variables());
  const CarriedVariables carried(node);
  const Wires initial = carried.after(node.all_stored());
  std::vector<bool> is_fixed =
      unchanged_values(*scope.session().model->subgraphs[body], node.input_count());
  is_fixed.resize(initial.size(), !carried.may_change());

  const Wires fixed = marked(initial, is_fixed, true);
  const auto step = [&](const ir::Iteration& now) {
    ir::Builder& builder = now.number.builder();
    Wires values = interleaved(now.carried, now.captured, is_fixed);
    Variables variables = carried.take_from(values);
    values = scope.call(body, builder, values, variables);
    const Wire goes_on = holds(builder, values, variables);
    return joined({goes_on}, marked(carried.after(values, builder, variables), is_fixed, false));
  };
  const Wires changing = marked(initial, is_fixed, false);
  Wires results =
      interleaved(changing.empty() ? changing : add_loop(node, {{}, first, changing, fixed, step}),
                  fixed, is_fixed);
  scope.variables() = carried.take_from(results);
  return results;
}

/// It gives variables their first values, so those that have one keep it.
Outputs call_once(Node& node) {
  Variables variables = node.scope().variables();
  node.scope().call(node.definition().subgraphs[0], node, {}, variables);
  node.scope().variables().merge(variables);
  return Wires();
}

/// A named op, with a subgraph that spells it out.
Outputs composite(Node& node) {
  return call_here(node, node.definition().subgraphs[0], node.all_stored());
}

constexpr OpEntry control_table[] = {
    {"CALL_ONCE", call_once},           {"IF", branch},        {"STABLEHLO_CASE", choose_branch},
    {"STABLEHLO_COMPOSITE", composite}, {"WHILE", while_loop},
};

}  // namespace

const OpTable control_ops = control_table;

}  // namespace offramp::tflite
