#pragma once

#include "ir/type.hpp"

// What happens to values at the door of the public API.

namespace offramp {

/// Converts floats to the width that `type` wants, and integers likewise unless a value would
/// change, which is an InputError. Anything else is left for the program to judge.
Value conform_input(const Value& value, const ir::Type& type);

/// The value in contiguous memory that nothing else refers to; copies only if it must.
Value detach_output(Value value);

}  // namespace offramp
