#pragma once

#include <string>
#include <vector>

#include "support/fail.hpp"
#include "support/format.hpp"

namespace offramp::formats {

/// Throws one UnsupportedError that lists the described nodes, if there are any.
inline void refuse_unsupported(const std::vector<std::string>& nodes) {
  if (!nodes.empty()) {
    fail<UnsupportedError>(
        "{} not supported:\n  {}",
        nodes.size() == 1 ? "1 node is" : fmt::format("{} nodes are", nodes.size()),
        join(nodes, "\n  "));
  }
}

}  // namespace offramp::formats
