#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "offramp/value.hpp"

// Choosing the nodes of a `Document::excerpt`.

namespace offramp::formats {

template <class Node>
struct Cut {
  /// In topological order.
  std::vector<const Node*> nodes;
  /// What they read and do not make.
  std::set<std::string_view> wanted;
  /// Those of `wanted` that other nodes make.
  std::set<std::string_view> cut;
  /// The values of the whole model that depend on its inputs.
  std::set<std::string_view> varying;
};

/// A node lists the names of its values in `reads` and `outputs`. Of the model's `inputs`, those
/// vary that `values` has.
template <class Node>
Cut<Node> cut_behind(const std::vector<Node>& nodes, const std::vector<std::string_view>& inputs,
                     const NamedValues& values, std::string_view output, int depth) {
  using Name = std::string_view;
  Cut<Node> found;
  for (const Name input : inputs) {
    if (values.find(input) != nullptr) {
      found.varying.insert(input);
    }
  }
  for (const Node& node : nodes) {
    if (std::ranges::any_of(node.reads, [&](Name name) { return found.varying.contains(name); })) {
      found.varying.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  // Walking backwards, this holds what is still to be made, and how far before the output it lies.
  std::map<Name, int> wanted = {{output, 0}};
  for (std::size_t left = nodes.size(); left > 0; --left) {
    const Node& node = nodes[left - 1];
    std::optional<int> distance;
    for (const Name name : node.outputs) {
      if (const auto entry = wanted.extract(name)) {
        distance = std::min(distance.value_or(entry.mapped()), entry.mapped());
        found.cut.insert(name);
      }
    }
    if (!distance || (*distance > depth && found.varying.contains(node.outputs.front()))) {
      continue;
    }
    std::ranges::for_each(node.outputs, [&](Name name) { found.cut.erase(name); });
    found.nodes.push_back(&node);
    for (const Name name : node.reads) {
      int& nearest = wanted.try_emplace(name, *distance + 1).first->second;
      nearest = std::min(nearest, *distance + 1);
    }
  }
  std::ranges::reverse(found.nodes);
  found.wanted = found.cut;
  for (const auto& [name, distance] : wanted) {
    found.wanted.insert(name);
  }
  return found;
}

/// As an input, it would make sizes depend on data, which they do not in the whole. `size_type` is
/// the type in which the format gives shapes.
inline bool looks_like_a_shape(const Tensor& tensor, DType size_type) {
  constexpr std::int64_t max_rank = 8;
  return tensor.dtype() == size_type && tensor.rank() <= 1 && tensor.size() <= max_rank;
}

}  // namespace offramp::formats
