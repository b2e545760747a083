#pragma once

#include <cstring>

namespace offramp::cpu {

/// Four floats, for steps whose pace memory sets. Every target has 128-bit vectors, and wider ones
/// gain little there.
using Quad = float __attribute__((vector_size(16)));

inline Quad load_quad(const void* from) {
  Quad four;
  std::memcpy(&four, from, sizeof(four));
  return four;
}

inline void store_quad(Quad four, void* to) {
  std::memcpy(to, &four, sizeof(four));
}

}  // namespace offramp::cpu
