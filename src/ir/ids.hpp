#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace offramp::ir {

/// Dense indices into one Graph. As a node's input, `None` is an absent optional input.
enum class ValueId : std::int32_t { None = -1 };
enum class NodeId : std::int32_t { None = -1 };

using ValueIds = std::vector<ValueId>;

constexpr std::size_t index(ValueId id) {
  return static_cast<std::size_t>(id);
}
constexpr std::size_t index(NodeId id) {
  return static_cast<std::size_t>(id);
}

}  // namespace offramp::ir
