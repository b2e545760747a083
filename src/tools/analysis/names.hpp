#pragma once

#include <string>

namespace offramp::analysis {

/// Exporters' names grow long at the front.
inline std::string shortened(const std::string& name) {
  constexpr std::size_t max_length = 60;
  if (name.size() <= max_length) {
    return name;
  }
  std::size_t start = name.size() - max_length;
  while (start < name.size() && (name[start] & 0xC0) == 0x80) {
    ++start;
  }
  return "..." + name.substr(start);
}

}  // namespace offramp::analysis
