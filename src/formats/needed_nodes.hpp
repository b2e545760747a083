#pragma once

#include <algorithm>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace offramp::formats {

/// Those of `nodes`, which are in topological order, that the values in `needed` depend on. A node
/// lists the names of its values in `reads` and `outputs`.
template <class Node>
std::vector<const Node*> needed_nodes(const std::vector<Node>& nodes,
                                      std::unordered_set<std::string_view> needed) {
  std::vector<const Node*> found;
  for (std::size_t left = nodes.size(); left > 0; --left) {
    const Node& node = nodes[left - 1];
    if (std::ranges::any_of(node.outputs,
                            [&](std::string_view name) { return needed.contains(name); })) {
      needed.insert(node.reads.begin(), node.reads.end());
      found.push_back(&node);
    }
  }
  std::ranges::reverse(found);
  return found;
}

}  // namespace offramp::formats
