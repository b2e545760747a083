#pragma once

#include <functional>

#include "toolkits/gpu/lower/site.hpp"

namespace offramp::gpu {

/// Appends a merge sort along the last axis. Gives the Int32 positions of the `count` first keys,
/// in the order of `ir::ArgTop`.
View sort_positions(Site& site, const View& keys, std::int64_t count, bool largest);

/// For how many of the Int32 positions below `length` a test holds, if it holds for the first ones
/// only. It is also asked, to no effect, at position 0 where there is nothing left to ask.
Scalar partition_point(Kernel& kernel, std::int64_t length,
                       const std::function<Scalar(Scalar position)>& holds);

}  // namespace offramp::gpu
