// Ops that read or change shapes and leave the elements alone.

#include <algorithm>

#include "formats/formulas.hpp"
#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/scope.hpp"
#include "support/ranges.hpp"

namespace offramp::onnx {
namespace {

Outputs shape(Node& node) {
  const Wire x = node.input(0);
  const auto bound = [&](Name name, std::int64_t fallback) {
    const std::int64_t axis = node.integer(name, fallback);
    return static_cast<int>(
        std::clamp<std::int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank()));
  };
  const int start = bound("start", 0);
  return node.wire(node.dim_values(x.sizes(start, std::max(start, bound("end", x.rank())))));
}

Outputs size(Node& node) {
  return node.wire(node.dim_value(product(node.input(0).shape())));
}

/// Whether an entry of a target shape could be 0 or -1 on purpose: a constant, data, the choice of
/// a Where, or a formula that stays below 1 as the sizes in it grow. Any other is taken literally,
/// which keeps it recognisable as the same size.
bool may_be_special(const Node& node, const Dim& entry) {
  Dims symbols;
  entry.collect_symbols(symbols);
  if (symbols.empty() || node.scope().session().chosen_specials.find(entry) ||
      std::ranges::any_of(symbols, [](const Dim& symbol) { return symbol.lower_bound() < 0; })) {
    return true;
  }
  Bindings large;
  for (const Dim& symbol : symbols) {
    large.bind(symbol, 4096);
  }
  try {
    return entry.lower_bound() < 1 && large(entry) < 1;
  } catch (const ModelError&) {
    return false;  // It grew past what an integer holds.
  }
}

Outputs reshape(Node& node) {
  const Wire x = node.input(0);
  Dims target = node.has("shape") ? to_dims(node.integers("shape")) : dims_of(node.input(1));
  const bool allows_zero = node.flag("allowzero");
  Dims is_open(target.size(), 0);
  Dim open_count = 0;
  Dim known = 1;
  for (int axis = 0; axis < std::ssize(target); ++axis) {
    Dim& entry = target[axis];
    if (may_be_special(node, entry)) {
      node.require_at_least(entry, -1, "an entry of the target shape");
      is_open[axis] = is_less(entry, 0);
      open_count = open_count + is_open[axis];
      // An open size counts as 1 until it is inferred.
      const Dim literal = max(entry, is_open[axis]);
      const bool copies = !allows_zero && axis < x.rank();
      entry = copies ? select(is_equal(entry, 0), x.size(axis), literal) : literal;
    }
    known = known * entry;
  }
  node.require_at_least(1 - open_count, 0, "one less the number of sizes to infer");
  const Dim inferred = floor_div(product(x.shape()), known);
  for (std::size_t axis = 0; axis < target.size(); ++axis) {
    target[axis] = select(is_open[axis], inferred, target[axis]);
  }
  return x.reshape(target);
}

Outputs flatten(Node& node) {
  const Wire x = node.input(0);
  const std::int64_t given = node.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : x.axis(given);
  return x.reshape({product(x.sizes(0, axis)), product(x.sizes_from(axis))});
}

Outputs squeeze(Node& node) {
  const Wire x = node.input(0);
  const std::vector<int> axes = resolve_axes(node.ints_from("axes", 1), x.rank());
  Dims kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim& length = x.size(axis);
    if (axes.empty() ? Node::fixed(is_equal(length, 1)) == 1 : contains(axes, axis)) {
      node.require_equal(length, 1, fmt::format("the size of axis {}", axis));
    } else {
      kept.push_back(length);
    }
  }
  return x.reshape(kept);
}

Outputs unsqueeze(Node& node) {
  const Wire x = node.input(0);
  const Ints given = node.ints_from("axes", 1);
  std::vector<int> axes = resolve_axes(given, x.rank() + static_cast<int>(given.size()));
  std::ranges::sort(axes);
  Dims result = x.shape();
  for (const int axis : axes) {
    result.insert(result.begin() + axis, 1);
  }
  return x.reshape(result);
}

Outputs transpose(Node& node) {
  const Wire x = node.input(0);
  if (node.has("perm")) {
    return x.transpose(resolve_axes(node.integers("perm"), x.rank()));
  }
  const AxisOrder order = row_major(x.rank());
  return x.transpose({order.rbegin(), order.rend()});
}

Outputs expand(Node& node) {
  const Wire x = node.input(0);
  return x.broadcast(formats::broadcast_shapes(node, x.shape(), dims_of(node.input(1))));
}

Outputs tile(Node& node) {
  const Wire x = node.input(0);
  Dims repeats(x.rank(), 1);
  if (node.has_input(2)) {
    repeats[x.axis(node.constant_int(2))] = dim_of(node.input(1));
  } else {
    repeats = dims_of(node.input(1));
  }
  return formats::tile(x, repeats);
}

bool is_depth_last(const Node& node) {
  return node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}});
}

Outputs depth_to_space(Node& node) {
  return formats::depth_to_space(node.input(0), node.integer("blocksize"), is_depth_last(node));
}

Outputs space_to_depth(Node& node) {
  return formats::space_to_depth(node.input(0), node.integer("blocksize"), is_depth_last(node));
}

constexpr OpEntry shape_table[] = {
    {"DepthToSpace", depth_to_space},
    {"Expand", expand},
    {"Flatten", flatten},
    {"Reshape", reshape},
    {"Shape", shape},
    {"Size", size},
    {"SpaceToDepth", space_to_depth},
    {"Squeeze", squeeze},
    {"Tile", tile},
    {"Transpose", transpose},
    {"Unsqueeze", unsqueeze},
};

}  // namespace

const OpTable shape_ops = shape_table;

}  // namespace offramp::onnx
