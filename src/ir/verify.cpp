#include <algorithm>

#include "ir/dependencies.hpp"
#include "ir/graph.hpp"
#include "ir/inference.hpp"
#include "support/fail.hpp"

namespace offramp::ir {
namespace {

class NestedVerifier final : public Fields {
 public:
  void graph(std::string_view /*name*/, const Graph& value) override { verify(value); }
};

/// Sizes that are not constant may be equal only by a guard, which no check here can see.
bool may_be_equal(const Type& stored, const Type& inferred) {
  if (!stored.is_shaped_tensor() || !inferred.is_shaped_tensor()) {
    return true;
  }
  return stored.dtype == inferred.dtype &&
         std::equal(stored.shape.begin(), stored.shape.end(), inferred.shape.begin(),
                    inferred.shape.end(), [](const Dim& a, const Dim& b) {
                      return !a.is_constant() || !b.is_constant() || a == b;
                    });
}

void verify_types(const Graph& graph, const Node& node) {
  Inference inference(graph.types_of(node.inputs));
  const Types inferred = node.op.infer(inference);
  if (inferred.size() != node.outputs.size()) {
    fail<Error>("expected {} outputs, found {}", inferred.size(), node.outputs.size());
  }
  for (std::size_t i = 0; i < inferred.size(); ++i) {
    if (!may_be_equal(graph.type(node.outputs[i]), inferred[i])) {
      fail<Error>("output {}: expected {}, found {}", i, inferred[i], graph.type(node.outputs[i]));
    }
  }
}

void verify_use_lists(const Graph& graph) {
  std::vector<std::vector<NodeId>> readers(graph.value_count());
  for (const NodeId id : graph.nodes()) {
    for (const ValueId input : graph.node(id).inputs) {
      if (input != ValueId::None) {
        readers[index(input)].push_back(id);
      }
    }
  }
  for (std::size_t i = 0; i < readers.size(); ++i) {
    std::vector<NodeId> listed = graph.uses(static_cast<ValueId>(i));
    std::ranges::sort(listed);
    if (listed != readers[i]) {
      fail<Error>("invalid graph: the use list of %{} is wrong", i);
    }
  }
}

}  // namespace

void verify(const Graph& graph) {
  verify_use_lists(graph);
  const Dependencies dependencies(graph);
  for (const NodeId id : graph.nodes()) {
    const Node& node = graph.node(id);
    try {
      for (const NodeId needed : dependencies.of(id)) {
        if (needed > id || graph.is_removed(needed)) {
          fail<Error>("it needs {}, which does not run before it", describe(graph.node(needed)));
        }
      }
      verify_types(graph, node);
      NestedVerifier nested;
      node.op.fields(nested);
    } catch (const Error& error) {
      fail<Error>("invalid graph: {}: {}", describe(node), error.what());
    }
  }
}

}  // namespace offramp::ir
