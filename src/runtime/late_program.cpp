#include "runtime/late_program.hpp"

#include <algorithm>
#include <iterator>
#include <mutex>
#include <utility>

#include "ir/ops/control.hpp"
#include "runtime/program.hpp"
#include "support/lru_cache.hpp"
#include "support/ranges.hpp"

// A deferred graph may end in another Deferred node, and so on along the whole model. Such a node
// is cut off, so that the graphs run one after another and not one inside another.

namespace offramp::runtime {
namespace {

class LateProgram;

/// A deferred graph without its last Deferred node, if it has one.
struct Leg {
  /// Its outputs are those of the whole graph that it makes itself, and then the inputs of `rest`.
  std::unique_ptr<const Program> program;
  std::size_t own_outputs = 0;
  std::unique_ptr<LateProgram> rest;
  /// For each output of the whole graph: its position among the own outputs and then `rest`'s.
  std::vector<std::size_t> positions;
};

using LegPtr = std::shared_ptr<const Leg>;

/// A Deferred node that no other node reads; `None` if there is none.
ir::NodeId final_deferred(const ir::Graph& graph) {
  const auto is_unread = [&](ir::ValueId value) { return graph.uses(value).empty(); };
  for (std::size_t i = graph.node_count(); i-- > 0;) {
    const ir::Node& node = graph.node(static_cast<ir::NodeId>(i));
    if (node.op.is<ir::Deferred>() && node.defines.empty() &&
        std::ranges::all_of(node.outputs, is_unread)) {
      return static_cast<ir::NodeId>(i);
    }
  }
  return ir::NodeId::None;
}

/// Returns the graph of the leg's program, and fills in how its outputs are arranged.
ir::Graph cut_off(const ir::Graph& graph, ir::NodeId last, Leg& leg) {
  const ir::Node& node = graph.node(last);
  ir::ValueIds outputs;
  for (const ir::Port& port : graph.outputs()) {
    if (graph.producer(port.value) != last) {
      outputs.push_back(port.value);
    }
  }
  leg.own_outputs = outputs.size();
  std::size_t own = 0;
  for (const ir::Port& port : graph.outputs()) {
    // A node's results are numbered in a row.
    leg.positions.push_back(graph.producer(port.value) != last
                                ? own++
                                : leg.own_outputs + index(port.value) - index(node.output()));
  }
  outputs.insert(outputs.end(), node.inputs.begin(), node.inputs.end());

  const auto inputs =
      transformed<ir::ValueIds>(graph.inputs(), [&](const ir::Port& port) { return port.value; });
  std::vector<ir::NodeId> nodes = graph.nodes();
  std::erase(nodes, last);
  ir::Graph head = extract(graph, nodes, inputs, outputs);
  for (const ir::Guard& guard : graph.guards()) {
    head.add_guard(guard);
  }
  return head;
}

class LateProgram final : public ControlFlow {
 public:
  LateProgram(const ir::Node& node, std::shared_ptr<const Environment> environment)
      : name_(describe(node)),
        recipe_(node.op.as<ir::Deferred>()->recipe),
        environment_(std::move(environment)) {
    ports_ = {std::vector(node.inputs.size(), on_host), std::vector(node.outputs.size(), on_host)};
  }

  ~LateProgram() override {
    for (std::vector<LegPtr> legs = take_legs(); !legs.empty();) {
      const LegPtr leg = std::move(legs.back());
      legs.pop_back();
      if (leg.use_count() == 1 && leg->rest) {
        std::ranges::move(leg->rest->take_legs(), std::back_inserter(legs));
      }
    }
  }

  std::vector<Value> run(std::vector<Value> inputs, const Bindings& /*bindings*/,
                         const RunControl& control) const override {
    std::vector<std::pair<LegPtr, std::vector<Value>>> waiting;
    LegPtr leg = leg_for(inputs);
    std::vector<Value> results = leg->program->run(inputs, control);
    while (leg->rest) {
      inputs.assign(results.begin() + static_cast<std::ptrdiff_t>(leg->own_outputs), results.end());
      results.resize(leg->own_outputs);
      waiting.emplace_back(leg, std::move(results));
      leg = leg->rest->leg_for(inputs);
      results = leg->program->run(inputs, control);
    }
    for (; !waiting.empty(); waiting.pop_back()) {
      auto& [earlier, values] = waiting.back();
      values.insert(values.end(), results.begin(), results.end());
      results.clear();
      for (const std::size_t position : earlier->positions) {
        results.push_back(values[position]);
      }
    }
    return results;
  }

  /// Only what earlier runs have built can be shown.
  void explain(const std::string& outer_scope, Explanation& explanation) const override {
    std::string scope = outer_scope;
    LegPtr leg;
    for (const LateProgram* next = this; next != nullptr; next = leg->rest.get()) {
      scope = inner_scope(scope, next->name_, "the rest");
      const std::vector<LegPtr> built = next->legs();
      if (built.empty()) {
        explanation.unplaced.push_back(scope);
        return;
      }
      leg = built.front();
      leg->program->explain(scope, explanation);
    }
  }

  void release_memory() const override {
    for (std::vector<LegPtr> pending = legs(); !pending.empty();) {
      const LegPtr leg = std::move(pending.back());
      pending.pop_back();
      leg->program->release_memory();
      if (leg->rest) {
        std::ranges::move(leg->rest->legs(), std::back_inserter(pending));
      }
    }
  }

 private:
  /// Each holds its own packed weights.
  static constexpr std::size_t max_legs = 8;

  LegPtr leg_for(std::span<const Value> inputs) const {
    std::string key = recipe_->key(inputs);
    const std::scoped_lock lock(mutex_);
    if (const LegPtr* cached = legs_.find(key)) {
      return *cached;
    }
    ir::Graph graph = recipe_->build(inputs);
    if (environment_->simplify) {
      environment_->simplify(graph);
    }
    auto leg = std::make_shared<Leg>();
    if (const ir::NodeId last = final_deferred(graph); last != ir::NodeId::None) {
      leg->rest = std::make_unique<LateProgram>(graph.node(last), environment_);
      graph = cut_off(graph, last, *leg);
    }
    leg->program = std::make_unique<const Program>(std::move(graph), environment_);
    leg->program->warn_of_fallback();
    return legs_.insert(std::move(key), std::move(leg));
  }

  /// The most recently used first.
  std::vector<LegPtr> legs() const {
    const std::scoped_lock lock(mutex_);
    std::vector<LegPtr> all;
    for (const auto& [key, leg] : legs_) {
      all.push_back(leg);
    }
    return all;
  }

  std::vector<LegPtr> take_legs() {
    std::vector<LegPtr> all = legs();
    const std::scoped_lock lock(mutex_);
    legs_ = decltype(legs_)(max_legs);
    return all;
  }

  std::string name_;
  std::shared_ptr<const ir::GraphRecipe> recipe_;
  std::shared_ptr<const Environment> environment_;
  mutable std::mutex mutex_;
  mutable LruCache<std::string, LegPtr> legs_{max_legs};
};

}  // namespace

std::shared_ptr<const ControlFlow> make_late_program(
    const ir::Node& node, const std::shared_ptr<const Environment>& environment) {
  return std::make_shared<LateProgram>(node, environment);
}

}  // namespace offramp::runtime
