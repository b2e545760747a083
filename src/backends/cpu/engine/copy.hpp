#pragma once

#include "backends/cpu/engine/planner.hpp"

namespace offramp::cpu {

/// Strides count elements.
struct BlockStrides {
  Index row;
  Index column;
};

/// Copies a block of elements of any plain size, at any alignment.
void copy_block(const std::byte* from, BlockStrides from_strides, std::byte* to,
                BlockStrides to_strides, Index rows, Index columns, Index element_bytes);

/// Adds a step that copies between views of one shape and type.
void plan_copy(Planner& planner, const View& from, const View& to);

/// Adds a step that fills `to` around the box of shape `inner` that starts at `start`. The filler
/// is one element, or zero if its location is unset.
void plan_border(Planner& planner, Location filler, const View& to, const Shape& start,
                 const Shape& inner);

}  // namespace offramp::cpu
