#include "passes/simplify.hpp"

#include <array>
#include <cstdlib>

#include "ir/ops/control.hpp"
#include "ir/selection.hpp"
#include "passes/count_first.hpp"
#include "passes/rewrites.hpp"
#include "passes/widen_halves.hpp"
#include "support/fail.hpp"
#include "support/log.hpp"
#include "support/ranges.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

/// A rewrite of one node, or else a function of the whole graph. Its name is public.
struct Pass {
  std::string_view name;
  Patch (*rewrite)(Builder&, const Node&) = nullptr;
  bool (*run)(Graph&) = nullptr;
};

/// Passes that run together until none of them matches.
struct Phase {
  std::string_view name;
  std::span<const Pass> passes;
  /// Widening decides what the graph computes, so unlike a pass it cannot be disabled.
  bool widens_first = false;
};

constexpr Pass folding{"fold_constants", fold_constant_node};
constexpr std::array cleaning = {folding, Pass{"simplify_movement", simplify_movement},
                                 Pass{"simplify_arithmetic", simplify_arithmetic},
                                 Pass{"simplify_quantization", simplify_quantization}};
constexpr std::array merging = {Pass{"merge_equal_nodes", nullptr, merge_equal_nodes}};
constexpr std::array raising = {
    Pass{"raise_activation", raise_activation}, Pass{"raise_norm", raise_norm},
    Pass{"raise_attention", raise_attention}, Pass{"settle_phase", settle_phase}};
constexpr std::array laying_out = {Pass{"sink_transposes", nullptr, sink_transposes}};
constexpr std::array absorbing = {folding, Pass{"fold_into_conv", fold_into_conv}};

// Merging comes before raising, because exporters spell a shared part of a pattern twice.
// Widening comes after it, because the type of a constant says how exact a pattern must be.
constexpr auto pipeline = std::to_array<Phase>({
    {"clean", cleaning},
    {"merge", merging},
    {"raise", raising},
    {"layout", laying_out},
    {"absorb", absorbing, true},
    {"clean", cleaning},
});

bool run_phase(Graph& graph, const Phase& phase, const Settings& settings) {
  bool changed = phase.widens_first && widen_halves(graph, settings.widened);
  std::vector<Rewrite> rewrites;
  for (const Pass& pass : phase.passes) {
    if (contains(settings.disabled, pass.name)) {
      continue;
    }
    if (pass.rewrite != nullptr) {
      rewrites.emplace_back(pass.rewrite);
    } else {
      changed = pass.run(graph) || changed;
    }
  }
  return (!rewrites.empty() && rewrite_graph(graph, rewrites)) || changed;
}

void expand_layers(Graph& graph, const Settings& settings) {
  const auto expansion = [](Builder& builder, const Node& node) -> Patch {
    return node.op.expand(builder, node.inputs);
  };
  bool changed = false;
  for (const NodeId id : graph.nodes()) {
    if (!graph.is_removed(id) && graph.node(id).op.traits().is_layer &&
        !(settings.keeps_layer && settings.keeps_layer(graph, id))) {
      changed = rewrite_node(graph, id, expansion) || changed;
    }
  }
  if (changed) {
    graph.compact();
  }
}

void run_pipeline(Graph& graph, const Settings& settings);

void simplify_nested(Graph& graph, const Settings& settings) {
  const auto simplified = [&](const GraphPtr& nested) {
    auto copy = std::make_shared<Graph>(*nested);
    run_pipeline(*copy, {settings.disabled,
                         settings.keep_precision,
                         {},
                         settings.widened,
                         settings.keeps_layer,
                         settings.takes_counting});
    return copy;
  };
  for (const NodeId id : graph.nodes()) {
    const Op op = graph.node(id).op;
    if (const auto* branches = op.as<If>()) {
      graph.set_op(id, If{simplified(branches->then_branch), simplified(branches->else_branch)});
    } else if (const auto* loop = op.as<Loop>()) {
      Loop changed = *loop;
      changed.body = simplified(loop->body);
      graph.set_op(id, std::move(changed));
    }
  }
}

void run_pipeline(Graph& graph, const Settings& settings) {
  static const bool verify_each = std::getenv("OFFRAMP_VERIFY") != nullptr;
  expand_layers(graph, settings);
  for (const NodeId id : graph.nodes()) {
    if (is_named_in(settings.keep_precision, graph.node(id).sources)) {
      graph.set_keep_precision(id);
    }
  }
  simplify_nested(graph, settings);
  for (const Phase& phase : pipeline) {
    if (run_phase(graph, phase, settings) && verify_each) {
      try {
        verify(graph);
      } catch (const Error& error) {
        fail<Error>("after the phase {}: {}", phase.name, error.what());
      }
    }
    if (settings.observer) {
      settings.observer(phase.name, graph);
    }
  }
  if (settings.takes_counting) {
    count_first(graph, settings.takes_counting);
  }
}

}  // namespace

std::vector<std::string> pass_names() {
  std::vector<std::string> names;
  for (const Phase& phase : pipeline) {
    for (const Pass& pass : phase.passes) {
      if (!contains(names, pass.name)) {
        names.emplace_back(pass.name);
      }
    }
  }
  return names;
}

void simplify(Graph& graph, const Settings& settings) {
  if (settings.observer) {
    settings.observer("import", graph);
  }
  run_pipeline(graph, settings);
  verify(graph);
  if (log_enabled(LogLevel::Debug)) {
    log(LogLevel::Debug, "the simplified graph:\n" + to_string(graph));
  }
}

}  // namespace offramp::passes
