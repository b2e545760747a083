#include "ir/selection.hpp"

#include <algorithm>

namespace offramp::ir {

bool is_named_in(std::span<const std::string> names, const Sources& sources) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    return std::ranges::any_of(sources, [&](const Source& source) {
      return source.name == name || source.op_type == name;
    });
  });
}

}  // namespace offramp::ir
