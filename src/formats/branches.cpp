#include "formats/branches.hpp"

#include <array>

#include "ir/loop_builder.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/failure.hpp"
#include "offramp/error.hpp"

namespace offramp::formats {
namespace {

using ir::Captures;
using ir::Wire;
using ir::Wires;

using NestedBody = std::function<Wires(ir::Builder& builder, const Wires& captured)>;

ir::GraphPtr build_branch(const ir::Builder& outer, const Captures& captures,
                          const NestedBody& body) {
  const auto graph = std::make_shared<ir::Graph>();
  ir::Builder builder(*graph, outer.sources());
  for (const Wire& result : body(builder, captures.recreate(builder))) {
    graph->add_output(graph->name(result.id()), result.id());
  }
  graph->compact();
  return graph;
}

/// A branch that throws `message` and claims to give what `other` gives.
ir::GraphPtr failing_branch(const ir::Builder& outer, const Captures& captures,
                            const std::string& message, const ir::Graph& other) {
  ir::Failure failure{message, {}};
  for (const ir::Port& output : other.outputs()) {
    for (Dim& size : failure.outputs.emplace_back(other.type(output.value)).shape) {
      size = size.is_constant() ? size : Dim::unknown();
    }
  }
  return build_branch(outer, captures, [&](ir::Builder& builder, const Wires& /*captured*/) {
    return wires_of(builder, builder.add_multi(failure, {}));
  });
}

}  // namespace

Wires add_branches(Wire condition, const Wires& captured, const BranchBody& body) {
  const ir::Builder& outer = condition.builder();
  const Captures captures(captured);
  std::array<ir::GraphPtr, 2> branches;
  std::string fault;
  for (const int side : {0, 1}) {
    try {
      branches[side] = build_branch(outer, captures, [&](ir::Builder& builder, const Wires& all) {
        return body(side, builder, all);
      });
    } catch (const ModelError& error) {
      if (side == 1 && !branches[0]) {
        throw;
      }
      fault = error.what();
    }
  }
  for (const int side : {0, 1}) {
    if (!branches[side]) {
      branches[side] = failing_branch(outer, captures, fault, *branches[1 - side]);
    }
  }
  return condition.apply_multi(ir::If{branches[0], branches[1]}, captures.passed());
}

}  // namespace offramp::formats
