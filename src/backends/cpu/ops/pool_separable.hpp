#pragma once

#include "backends/cpu/ops/pool.hpp"

// Pools of row-major planes with long lines: first down the columns, and then along the lines.

namespace offramp::cpu {

/// The taps of a window that meet the input or its padding.
Index padded_taps(const WindowGeometry::Axis& axis, Index position);

/// The geometry's padding includes the pool's overhang.
bool suits_separable_pool(const WindowGeometry& geometry);
void plan_separable_pool(Planner& planner, const ir::Pool& pool, const WindowGeometry& geometry,
                         const View& in, Location out);

}  // namespace offramp::cpu
