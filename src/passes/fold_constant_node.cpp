#include <algorithm>

#include "ir/fold.hpp"
#include "passes/rewrites.hpp"
#include "support/ranges.hpp"

namespace offramp::passes {

ir::Patch fold_constant_node(ir::Builder& builder, const ir::Node& node) {
  // Room for a table of positions or a mask. Anything larger is cheaper to make than to keep.
  constexpr std::int64_t allowed_growth = std::int64_t{1} << 20;

  if (node.outputs.empty()) {
    return std::nullopt;
  }
  std::int64_t limit = allowed_growth;
  for (const ir::ValueId input : node.inputs) {
    if (const Tensor* constant = builder.graph().constant(input)) {
      limit += std::min(constant->size(), std::int64_t{1} << 40);
    }
  }
  std::optional<std::vector<Tensor>> results =
      ir::fold_constants(builder.graph(), builder.graph().producer(node.output()), limit);
  if (!results) {
    return std::nullopt;
  }
  return transformed<ir::ValueIds>(
      *results, [&](Tensor& result) { return builder.constant(std::move(result)); });
}

}  // namespace offramp::passes
