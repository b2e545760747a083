#include <algorithm>
#include <bit>

#include "tensor/dim_expr.hpp"

namespace offramp {
namespace {

constexpr std::size_t longest_searched = 16;

std::size_t first_slot(const Dim& dim, std::size_t slots) {
  // Symbols are numbered in a row, which multiplying by 2^64 over the golden ratio spreads evenly.
  const std::uint64_t number =
      dim.is_constant() ? static_cast<std::uint64_t>(dim.value()) : DimExpr::of(dim)->identity.low;
  return static_cast<std::size_t>((number * 0x9E3779B97F4A7C15U) >> (64 - std::countr_zero(slots)));
}

}  // namespace

std::optional<std::size_t> DimSet::find(const Dim& dim) const {
  if (table_.empty()) {
    const auto found = std::ranges::find(dims_, dim);
    return found == dims_.end() ? std::nullopt : std::optional<std::size_t>(found - dims_.begin());
  }
  for (std::size_t slot = first_slot(dim, table_.size()); table_[slot] != 0;
       slot = (slot + 1) & (table_.size() - 1)) {
    if (dims_[table_[slot] - 1] == dim) {
      return table_[slot] - 1;
    }
  }
  return std::nullopt;
}

std::size_t DimSet::insert(const Dim& dim) {
  if (const std::optional<std::size_t> position = find(dim)) {
    return *position;
  }
  if (dims_.size() >= longest_searched && dims_.size() * 2 >= table_.size()) {
    table_.assign(std::bit_ceil(dims_.size() * 4), 0);
    for (std::size_t position = 0; position < dims_.size(); ++position) {
      enter(position);
    }
  }
  dims_.push_back(dim);
  if (!table_.empty()) {
    enter(dims_.size() - 1);
  }
  return dims_.size() - 1;
}

void DimSet::enter(std::size_t position) {
  std::size_t slot = first_slot(dims_[position], table_.size());
  while (table_[slot] != 0) {
    slot = (slot + 1) & (table_.size() - 1);
  }
  table_[slot] = position + 1;
}

void DimSet::insert_symbols(const Dim& dim) {
  if (dim.is_symbol()) {
    insert(dim);
  } else if (!dim.is_constant()) {
    for (const Dim& symbol : DimExpr::of(dim)->symbols) {
      insert(symbol);
    }
  }
}

void DimSet::clear() {
  dims_.clear();
  table_.clear();
}

}  // namespace offramp
