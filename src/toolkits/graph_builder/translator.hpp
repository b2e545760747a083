#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <span>

#include "support/fail.hpp"
#include "toolkits/graph_builder/legalize.hpp"
#include "toolkits/graph_builder/raise.hpp"
#include "toolkits/graph_builder/site.hpp"

namespace offramp::graph_builder {

/// Walks a graph into a vendor's graph builder. A `Target` wraps that builder, and has
///
///     using Handle = ...;   // one of the vendor's values; cheap to copy
///     using Facts = ...;    // what rules may ask about the device, such as its firmware
///     Handle input(const ir::Graph&, std::size_t position);
///     Handle constant(const Tensor&, const Site& reader, int input);
///     void output(const ir::Graph&, std::size_t position, Handle);
///
/// Support is the lowering itself. A rule first looks at a node, whose shapes may be open, and
/// throws an UnsupportedError or returns an emitter. Emitters run only at fixed shapes.
template <class Target>
class Translator {
 public:
  using Handle = typename Target::Handle;
  using Handles = std::vector<Handle>;
  using Facts = typename Target::Facts;

  /// What an emitter works with.
  class Step : public Site {
   public:
    Step(const Site& site, Target& target, std::span<const std::optional<Handle>> handles)
        : Site(site), target(target), handles_(handles) {}

    Target& target;

    /// A constant is made for each reader, since readers may want it in different forms.
    Handle input(int i = 0) const {
      const Tensor* constant = graph.constant(node.input(i));
      return constant != nullptr ? target.constant(*constant, *this, i)
                                 : *handles_[index(node.input(i))];
    }

    /// Those that are present.
    Handles inputs() const {
      Handles all;
      for (int i = 0; i < std::ssize(node.inputs) && has_input(i); ++i) {
        all.push_back(input(i));
      }
      return all;
    }

   private:
    std::span<const std::optional<Handle>> handles_;
  };

  /// Gives a handle for each of the node's outputs.
  using Emitter = std::function<Handles(const Step&)>;

  struct Rule {
    std::string_view op;
    Emitter (*lower)(const Site&, const Facts&);
  };

  /// The rule for a function `Emitter lower(const Site&, const T& op, const Facts&)`.
  template <class T, Emitter (*lower)(const Site&, const T&, const Facts&)>
  static constexpr Rule rule() {
    return {T::name, [](const Site& site, const Facts& facts) {
              return lower(site, *site.op().as<T>(), facts);
            }};
  }

  /// `check_node` throws for what no rule takes, such as a type or a rank.
  Translator(std::span<const Rule> rules, Quirks quirks, void (*check_node)(const Site&),
             Facts facts)
      : rules_(rules), quirks_(quirks), check_node_(check_node), facts_(std::move(facts)) {}

  /// Throws an UnsupportedError that says why the vendor cannot take a node.
  void check(const ir::Graph& graph, ir::NodeId id) const {
    const ir::Node& node = graph.node(id);
    if (!quirks_.integer_ops.empty() && is_weight(graph, node.output()) &&
        !graph.is_output(node.output())) {
      return;
    }
    ir::Graph alone = isolate(graph, id);
    if (std::optional<ir::Op> op = view_on_integers(graph, node, quirks_.integer_ops)) {
      alone.set_op(alone.nodes().back(), *std::move(op));
    }
    legalize(alone, quirks_);
    for (const ir::NodeId part : alone.nodes()) {
      lower({alone, part});
    }
  }

  /// `graph` has fixed shapes. Throws as `check` does.
  void translate(ir::Graph graph, Target& target) const {
    legalize(graph, quirks_);
    std::vector<std::optional<Handle>> handles(graph.value_count());
    for (std::size_t i = 0; i < graph.inputs().size(); ++i) {
      handles[index(graph.inputs()[i].value)] = target.input(graph, i);
    }
    for (const ir::NodeId id : graph.nodes()) {
      const Site site(graph, id);
      const Handles results = lower(site)(Step(site, target, handles));
      for (std::size_t i = 0; i < results.size(); ++i) {
        handles[index(site.node.outputs[i])] = results[i];
      }
    }
    for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
      const ir::ValueId value = graph.outputs()[i].value;
      Site::require(graph.producer(value) != ir::NodeId::None, "an output needs no computing");
      target.output(graph, i, *handles[index(value)]);
    }
  }

 private:
  Emitter lower(const Site& site) const {
    const auto found =
        std::ranges::find_if(rules_, [&](const Rule& one) { return one.op == site.op().name(); });
    if (found == rules_.end()) {
      fail<UnsupportedError>("it has no {}", site.op().name());
    }
    check_node_(site);
    return found->lower(site, facts_);
  }

  std::span<const Rule> rules_;
  Quirks quirks_;
  void (*check_node_)(const Site&);
  Facts facts_;
};

}  // namespace offramp::graph_builder
