#pragma once

#include "offramp/model.hpp"

namespace offramp {

/// Checks that inputs may be joined along their first axis: that each row of every output follows
/// from the same row of the inputs alone, whatever the other rows hold and however many there are.
/// Unless the graph shows this, throws an InputError that names the node or port at fault.
///
/// Exported for the Python package; it is no part of the public API.
OFFRAMP_API void require_independent_rows(const Model& model);

}  // namespace offramp
