#pragma once

#include <algorithm>

#include "tensor/dim.hpp"

namespace offramp::ir {

/// The symbols of a size, a guard or an op, each once.
template <class T>
Dims symbols_in(const T& owner) {
  Dims symbols;
  owner.collect_symbols(symbols);
  return symbols;
}

/// Whether `bindings` has a value for every symbol of the size.
inline bool is_bound(const Dim& size, const Bindings& bindings) {
  return std::ranges::all_of(symbols_in(size),
                             [&](const Dim& symbol) { return bindings.find(symbol).has_value(); });
}

}  // namespace offramp::ir
