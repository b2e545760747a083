#pragma once

#include "formats/onnx/node.hpp"

namespace offramp::onnx {

/// Returns the integers `x`, which nothing can read unless all of the Bool `holds` are true. The
/// error counts those that are not, and calls them `offenders`.
inline Wire checked(Wire x, Wire holds, std::string_view offenders) {
  const Wire faults = sum(holds.apply(UnaryKind::Not).cast(DType::Int64).flatten(), {0});
  x.builder().graph().set_name(faults.id(), "faults");
  const Dim count = dim_of(faults);
  x.builder().require_equal(count, 0, fmt::format("the number of {}", offenders));
  // A guard lasts only while its size is in use, and is checked before the first use.
  return x + x.scalar_of(count);
}

/// Throws an UnsupportedError that names the `feature`, if it is `present`.
inline void refuse_if(bool present, std::string_view feature) {
  if (present) {
    fail<UnsupportedError>("{} is not supported", feature);
  }
}

}  // namespace offramp::onnx
