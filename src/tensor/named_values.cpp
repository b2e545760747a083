#include <algorithm>

#include "offramp/value.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"

namespace offramp {

NamedValues::NamedValues(std::initializer_list<Entry> entries) {
  for (const auto& [name, value] : entries) {
    set(name, value);
  }
}

/// The number of entries if there is none of that name.
std::size_t NamedValues::position_of(std::string_view name) const {
  if (positions_.empty()) {
    return std::ranges::find(entries_, name, &Entry::first) - entries_.begin();
  }
  const auto found = positions_.find(name);
  return found == positions_.end() ? entries_.size() : found->second;
}

void NamedValues::set(std::string name, Value value) {
  if (const std::size_t position = position_of(name); position < entries_.size()) {
    entries_[position].second = std::move(value);
    return;
  }
  entries_.emplace_back(std::move(name), std::move(value));
  constexpr std::size_t most_searched = 64;
  while (entries_.size() > most_searched && positions_.size() < entries_.size()) {
    positions_.emplace(entries_[positions_.size()].first, positions_.size());
  }
}

const Value* NamedValues::find(std::string_view name) const {
  const std::size_t position = position_of(name);
  return position < entries_.size() ? &entries_[position].second : nullptr;
}

const Value& NamedValues::at(std::string_view name) const {
  if (const Value* value = find(name)) {
    return *value;
  }
  const auto names = transformed<std::vector<std::string_view>>(entries_, &Entry::first);
  fail<InputError>("expected one of the names {}, found '{}'", bracketed(names), name);
}

}  // namespace offramp
