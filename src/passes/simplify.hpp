#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"

namespace offramp::passes {

struct Settings {
  /// Some of `pass_names()`.
  std::vector<std::string> disabled = {};
  /// The nodes, or op types, to exempt from a lowered precision.
  std::vector<std::string> keep_precision = {};
  /// Sees the outermost graph as it arrives, and after each phase.
  std::function<void(std::string_view label, const ir::Graph&)> observer = {};
  /// The 16-bit float types whose ops are to compute in float32. See `widen_halves`.
  std::vector<DType> widened = {};
  /// Which ops with the trait `is_layer` are to stay whole. Without it, none is.
  std::function<bool(const ir::Graph&, ir::NodeId)> keeps_layer = {};
  /// If set, `count_first` runs last, for a device that takes these nodes.
  std::function<bool(const ir::Graph&, ir::NodeId)> takes_counting = {};
};

std::vector<std::string> pass_names();

/// Runs the device-neutral passes on a compact graph and those nested in it, and leaves it compact.
///
/// The result is always verified. With OFFRAMP_VERIFY=1 so is the graph after each phase, and with
/// OFFRAMP_LOG=debug the result is printed.
void simplify(ir::Graph& graph, const Settings& settings = {});

}  // namespace offramp::passes
