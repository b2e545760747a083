#include "passes/simplify.hpp"

#include <array>
#include <cstdlib>

#include "ir/ops/control.hpp"
#include "passes/rewrites.hpp"
#include "support/fail.hpp"
#include "support/log.hpp"

namespace offramp::passes {
namespace {

using namespace ir;

bool clean_up(Graph& graph) {
  const std::array<Rewrite, 3> rewrites = {fold_constant_node, simplify_movement,
                                           simplify_arithmetic};
  return rewrite_graph(graph, rewrites);
}

bool raise_composites(Graph& graph) {
  const std::array<Rewrite, 3> rewrites = {raise_activation, raise_norm, raise_attention};
  return rewrite_graph(graph, rewrites);
}

bool fold_into_convs(Graph& graph) {
  const std::array<Rewrite, 2> rewrites = {fold_constant_node, fold_into_conv};
  return rewrite_graph(graph, rewrites);
}

struct Pass {
  std::string_view name;
  bool (*run)(Graph&);
};

// Merging comes before raising, because exporters spell a shared part of a pattern twice.
constexpr auto pipeline = std::to_array<Pass>({
    {"clean_up", clean_up},
    {"merge_equal_nodes", merge_equal_nodes},
    {"raise_composites", raise_composites},
    {"fold_into_convs", fold_into_convs},
    {"clean_up", clean_up},
});

void run_pipeline(Graph& graph);

GraphPtr simplified(const GraphPtr& nested) {
  auto copy = std::make_shared<Graph>(*nested);
  run_pipeline(*copy);
  return copy;
}

void simplify_nested(Graph& graph) {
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

void run_pipeline(Graph& graph) {
  static const bool verify_each = std::getenv("OFFRAMP_VERIFY") != nullptr;
  simplify_nested(graph);
  for (const Pass& pass : pipeline) {
    if (pass.run(graph) && verify_each) {
      try {
        verify(graph);
      } catch (const Error& error) {
        fail<Error>("after the pass {}: {}", pass.name, error.what());
      }
    }
  }
}

}  // namespace

void simplify(Graph& graph) {
  run_pipeline(graph);
  verify(graph);
  if (log_enabled(LogLevel::Debug)) {
    log(LogLevel::Debug, "the simplified graph:\n" + to_string(graph));
  }
}

}  // namespace offramp::passes
