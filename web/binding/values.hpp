#pragma once

#include <nlohmann/json.hpp>

#include "offramp/value.hpp"

// Values as JSON, as web/src/values.ts writes and reads them. Numbers stay in the instance's
// memory, and only their addresses are passed.

namespace offramp::web {

using Json = nlohmann::ordered_json;

/// Borrows the memory. Throws an InputError.
Value value_from(const Json& json);
/// Points into the value, whose tensors are contiguous.
Json to_json(const Value& value);

}  // namespace offramp::web
