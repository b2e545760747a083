#pragma once

#include <string>

#include "offramp/dtype.hpp"

namespace offramp::cuda {

/// Where the factors of a warpgroup's product lie. The right one is always in shared memory.
enum class Factors : std::uint8_t {
  Shared,
  LeftInRegisters,
  /// The same, and the right one has its columns innermost.
  RightTransposed,
};

/// The source of the function that adds a product of 64 rows, 16 deep, to `columns` sums. See
/// device/warpgroup.cuh.
std::string print_warpgroup_product(DType dtype, int columns, Factors factors);

}  // namespace offramp::cuda
