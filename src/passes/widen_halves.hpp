#pragma once

#include <span>

#include "ir/graph.hpp"

namespace offramp::passes {

/// Makes the ops that compute with any of the 16-bit `types` compute in float32, and hands their
/// results on unrounded, also into and out of If and Loop. A value is rounded only where the model
/// casts it, and where something needs its own type: a port of the graph, a Quantize, a sequence, a
/// custom op, or a graph that is built at run time.
///
/// Ops that only move elements leave a stored value narrow, so a table is gathered from as it is.
/// Leaves the graph compact, and returns whether it changed.
bool widen_halves(ir::Graph& graph, std::span<const DType> types);

}  // namespace offramp::passes
