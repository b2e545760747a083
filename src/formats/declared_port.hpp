#pragma once

#include <string>

#include "ir/type.hpp"

namespace offramp::formats {

/// An input or output as the file declares it.
struct DeclaredPort {
  std::string name;
  /// Named dims are symbols, one per name; unnamed ones are unknown.
  ir::Type type;
  /// An input that is also an initializer: a constant, unless a run replaces it.
  bool has_default = false;
  /// For state that has a default: what a session starts from.
  Tensor first_value = {};
};

}  // namespace offramp::formats
