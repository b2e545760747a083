#pragma once

#include <algorithm>
#include <functional>
#include <iterator>
#include <vector>

// What the ranges of C++20 lack.

namespace offramp {

template <class Range, class T>
bool contains(const Range& items, const T& wanted) {
  return std::find(std::begin(items), std::end(items), wanted) != std::end(items);
}

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// A vector of what `function` gives for each item, called in order.
template <class Vector, class Range, class Function>
Vector transformed(Range&& items, const Function& function) {
  Vector results;
  results.reserve(std::size(items));
  for (auto&& item : items) {
    results.push_back(std::invoke(function, item));
  }
  return results;
}

}  // namespace offramp
