#include "toolkits/gpu/host/probe_shapes.hpp"

#include <algorithm>
#include <set>

#include "ir/inference.hpp"
#include "ir/ops/conv.hpp"
#include "offramp/error.hpp"
#include "support/ranges.hpp"

namespace offramp::gpu {
namespace {

Bindings with(Bindings shape, const Dims& group, std::int64_t value) {
  for (const Dim& symbol : group) {
    shape.bind(symbol, value);
  }
  return shape;
}

/// Exporters often give one size several names, such as a length in the tokens and in their mask.
/// So symbols that have always been equal move together.
std::vector<Dims> groups_of(const Dims& symbols, std::span<const Bindings> seen) {
  constexpr std::size_t most_groups = 8;
  std::vector<Dims> groups;
  for (const Dim& symbol : symbols) {
    const auto twins = std::ranges::find_if(groups, [&](const Dims& group) {
      return std::ranges::all_of(seen,
                                 [&](const Bindings& it) { return it(symbol) == it(group[0]); });
    });
    if (twins != groups.end()) {
      twins->push_back(symbol);
    } else if (groups.size() < most_groups) {
      groups.push_back({symbol});
    }
  }
  return groups;
}

}  // namespace

ProbeShapes::ProbeShapes(const ir::Graph& partition) {
  for (const ir::NodeId id : partition.nodes()) {
    const Dims symbols = partition.symbols_of(id);
    if (symbols.empty()) {
      continue;
    }
    for (const Dim& symbol : symbols) {
      symbols_.insert(symbol);
    }
    const ir::Node& node = partition.node(id);
    if (node.op.is<ir::Conv>()) {
      for (const Dim& side : std::span(partition.type(node.inputs[0]).shape).subspan(2)) {
        sides_.insert_symbols(side);
      }
    }
    ir::Inference inference(partition.types_of(node.inputs));
    node.op.infer(inference);
    for (const ir::ValueIds* values : {&node.inputs, &node.outputs}) {
      for (const ir::Type* type : partition.types_of(*values)) {
        for (const Dim& size : type != nullptr ? type->shape : Dims()) {
          sizes_.insert(size);
        }
      }
    }
    std::ranges::move(inference.guards(), std::back_inserter(guards_));
  }
}

bool ProbeShapes::accepts(const Bindings& probe, const Bindings& seen) const {
  const auto holds = [&](const ir::Guard& guard) {
    return guard.holds(probe(guard.found), probe(guard.expected));
  };
  const auto is_kept = [&](const Dim& size) {
    return probe(size) > 0 || probe(size) == seen(size);
  };
  try {
    return std::ranges::all_of(guards_, holds) && std::ranges::all_of(sizes_.dims(), is_kept);
  } catch (const ModelError&) {  // A size overflows.
    return false;
  }
}

/// The powers of two that the symbols of a group may be, up to well past the values in `seen`.
Shape ProbeShapes::ladder_of(const Dims& group, std::span<const Bindings> seen) const {
  // Enough to make an ordinary row a long one. Past `largest`, tables would take long to make.
  constexpr std::int64_t growth = 16;
  constexpr std::int64_t largest = 1 << 16;
  // In an image a few pixels wide, every layer would need kernels of its own.
  constexpr std::int64_t least_side = 16;
  std::int64_t top = 1;
  for (const Bindings& shape : seen) {
    top = std::clamp(shape(group[0]), top, largest / growth);
  }
  const bool is_side =
      std::ranges::any_of(group, [&](const Dim& it) { return sides_.find(it).has_value(); });
  Shape ladder;
  for (std::int64_t value = is_side ? least_side : 1; value <= top * growth; value *= 2) {
    if (accepts(with(seen.back(), group, value), seen.back())) {
      ladder.push_back(value);
    }
  }
  return ladder;
}

std::vector<Bindings> ProbeShapes::around(std::span<const Bindings> seen) const {
  constexpr std::size_t most_combined = 3;
  constexpr std::size_t most_probes = 64;
  const std::vector<Dims> groups = groups_of(symbols_.dims(), seen);
  const auto ladders = transformed<std::vector<Shape>>(
      groups, [&](const Dims& group) { return ladder_of(group, seen); });
  std::vector<Bindings> probes = {seen.back()};
  std::set<Shape> taken = {seen.back()(symbols_.dims())};
  const auto vary = [&](std::size_t start, std::size_t group, std::int64_t value) {
    Bindings probe = with(probes[start], groups[group], value);
    if (probes.size() <= most_probes && accepts(probe, seen.back()) &&
        taken.insert(probe(symbols_.dims())).second) {
      probes.push_back(std::move(probe));
    }
  };
  // First each size goes to its least, or leaves it, in every combination with the first few.
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const Shape& ladder = ladders[i];
    const std::size_t starts = i < most_combined ? probes.size() : 1;
    for (std::size_t start = 0; start < starts && ladder.size() > 1; ++start) {
      vary(start, i, ladder[seen.back()(groups[i][0]) == ladder[0] ? 1 : 0]);
    }
  }
  const std::size_t corners = probes.size();
  for (std::size_t start = 0; start < corners; ++start) {
    for (std::size_t i = 0; i < groups.size(); ++i) {
      for (const std::int64_t value : ladders[i]) {
        vary(start, i, value);
      }
    }
  }
  probes.erase(probes.begin());
  return probes;
}

}  // namespace offramp::gpu
