#pragma once

#include "ir/graph.hpp"

namespace offramp::passes {

/// Turns every elementwise node into an `ir::Elementwise`, and merges each with the elementwise
/// producers that only it reads. One-element constants become part of the formula, and so a node
/// may have fewer inputs than before, each once. Nothing is merged across a broadcast that would
/// repeat its work.
///
/// Back ends call this on their own partitions. A heavy node followed by the Elementwise that is
/// its only reader is a kernel with an epilogue.
void fuse_elementwise(ir::Graph& graph);

}  // namespace offramp::passes
