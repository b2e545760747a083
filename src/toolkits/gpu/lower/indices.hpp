#pragma once

#include "toolkits/gpu/loop_ir/kernel.hpp"

namespace offramp::gpu {

/// An index that the data give, which counts from the end if it is negative.
struct CheckedIndex {
  /// Raises a Fault if it is out of range.
  CheckedIndex(Scalar given, std::int64_t extent);

  Scalar fits;
  /// Zero unless it fits.
  Scalar position;
};

}  // namespace offramp::gpu
