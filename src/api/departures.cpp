#include "api/departures.hpp"

#include <algorithm>
#include <numeric>

#include "ir/symbols.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp {
namespace {

/// Whether guards link all the axes of each name, so that they can differ only by broadcasting.
bool guards_link_axes(const ir::Graph& graph, const std::set<std::string>& labels) {
  DimSet axes;
  for (const ir::Port& input : graph.inputs()) {
    for (const Dim& size : graph.type(input.value).shape) {
      axes.insert_symbols(size);
    }
  }
  const auto names = transformed<std::vector<std::string>>(
      axes.dims(), [](const Dim& symbol) { return to_string(symbol); });
  std::vector<std::size_t> parents(names.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root_of = [&](std::size_t axis) {
    while (parents[axis] != axis) {
      axis = parents[axis] = parents[parents[axis]];
    }
    return axis;
  };
  for (const ir::Guard& guard : graph.guards()) {
    std::map<std::string_view, std::size_t> first_named;
    for (const Dim& symbol : ir::symbols_in(guard)) {
      if (const std::optional<std::size_t> axis = axes.find(symbol)) {
        parents[root_of(*axis)] = root_of(first_named.emplace(names[*axis], *axis).first->second);
      }
    }
  }
  std::map<std::string_view, std::size_t> roots;
  for (std::size_t axis = 0; axis < names.size(); ++axis) {
    if (labels.contains(names[axis]) &&
        roots.emplace(names[axis], root_of(axis)).first->second != root_of(axis)) {
      return false;
    }
  }
  return true;
}

const Shape* shape_given(const NamedValues& inputs, const std::string& name) {
  const Value* value = inputs.find(name);
  return value != nullptr && value->is_tensor() ? &value->tensor().shape() : nullptr;
}

}  // namespace

InputDeclarations::InputDeclarations(const formats::Document& document, const ir::Graph& graph) {
  DimSet symbols;
  std::vector<std::vector<Axis>> axes_of_symbol;
  for (const formats::DeclaredPort& input : document.inputs()) {
    has_default_[input.name] = input.has_default;
  }
  for (const ir::Port& input : graph.inputs()) {
    const ir::Type& type = graph.type(input.value);
    required_.push_back(fmt::format("'{}'", input.name));
    if (type.is_shaped_tensor() && type.rank() == 0) {
      scalars_.push_back(input.name);
    }
    for (std::size_t axis = 0; axis < type.shape.size(); ++axis) {
      if (type.shape[axis].is_symbol()) {
        const std::size_t symbol = symbols.insert(type.shape[axis]);
        axes_of_symbol.resize(symbols.dims().size());
        axes_of_symbol[symbol].push_back({input.name, axis});
      }
    }
  }
  for (std::size_t symbol = 0; symbol < axes_of_symbol.size(); ++symbol) {
    if (axes_of_symbol[symbol].size() > 1) {
      shared_axes_[to_string(symbols.dims()[symbol])] = std::move(axes_of_symbol[symbol]);
    }
  }
}

formats::Departures InputDeclarations::departures_of(const NamedValues& inputs) const {
  formats::Departures found;
  for (const auto& [name, value] : inputs) {
    const auto declared = has_default_.find(name);
    if (declared == has_default_.end()) {
      fail<InputError>("unknown input '{}': expected {}", name,
                       required_.empty() ? "no inputs" : join(required_));
    }
    if (declared->second) {
      found.overridden.insert(name);
    }
  }
  for (const std::string& name : scalars_) {
    if (const Shape* shape = shape_given(inputs, name); shape != nullptr && !shape->empty()) {
      found.ranks[name] = static_cast<int>(shape->size());
    }
  }
  for (const auto& [label, axes] : shared_axes_) {
    std::optional<std::int64_t> size;
    for (const auto& [input, axis] : axes) {
      const Shape* shape = shape_given(inputs, input);
      if (shape != nullptr && axis < shape->size() &&
          std::exchange(size, (*shape)[axis]).value_or((*shape)[axis]) != (*shape)[axis]) {
        found.separate_axes.insert(label);
      }
    }
  }
  return found;
}

bool InputDeclarations::invites_departures(const formats::Document& document,
                                           formats::ImportOptions options) const {
  if (!scalars_.empty() ||
      std::ranges::any_of(has_default_, [](const auto& entry) { return entry.second; })) {
    return true;
  }
  for (const auto& [label, axes] : shared_axes_) {
    options.departures.separate_axes.insert(label);
  }
  try {
    return !shared_axes_.empty() &&
           !guards_link_axes(document.import(options), options.departures.separate_axes);
  } catch (const ModelError&) {
    return false;  // Such runs will fail in the same way.
  }
}

}  // namespace offramp
