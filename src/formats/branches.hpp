#pragma once

#include <functional>

#include "ir/wire.hpp"

namespace offramp::formats {

/// Builds the branch for a true condition (side 0) or a false one (side 1), from its own copies of
/// the captured values.
using BranchBody =
    std::function<ir::Wires(int side, ir::Builder& builder, const ir::Wires& captured)>;

/// Adds an If. One of the branches may throw a ModelError, as it may be invalid for the shapes at
/// hand; that is then the error of a run that takes it.
ir::Wires add_branches(ir::Wire condition, const ir::Wires& captured, const BranchBody& body);

}  // namespace offramp::formats
