#include "toolkits/whole_graph/checks.hpp"

#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp::whole_graph {

void require(bool condition, std::string_view reason) {
  if (!condition) {
    fail<UnsupportedError>("{}", reason);
  }
}

void require_op_among(const ir::Node& node, std::span<const std::string_view> names) {
  if (!contains(names, node.op.name())) {
    fail<UnsupportedError>("it has no {}", node.op.name());
  }
}

void require_types(const ir::Graph& graph, const ir::Node& node, std::span<const DType> dtypes,
                   int max_rank) {
  for (const ir::ValueIds* values : {&node.inputs, &node.outputs}) {
    for (const ir::ValueId value : *values) {
      if (value == ir::ValueId::None) {
        continue;
      }
      const ir::Type& type = graph.type(value);
      if (!contains(dtypes, type.dtype)) {
        fail<UnsupportedError>("it does not compute in {}", type.dtype);
      }
      if (type.rank() > max_rank) {
        fail<UnsupportedError>("it takes ranks up to {}, not {}", max_rank, type.rank());
      }
    }
  }
}

}  // namespace offramp::whole_graph
