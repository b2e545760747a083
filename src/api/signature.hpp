#pragma once

#include <vector>

#include "formats/document.hpp"
#include "ir/graph.hpp"
#include "offramp/model.hpp"

namespace offramp {

/// Describes ports by their inferred types. Where those are open, the file's own names for the
/// sizes are used, as they mean more to a reader than an expression does.
std::vector<ValueInfo> describe_ports(const ir::Graph& graph, const std::vector<ir::Port>& ports,
                                      const std::vector<formats::DeclaredPort>& declared);

ValueInfo describe_value(const std::string& name, const ir::Type& type);

/// Such as "'x', 'y'".
std::string quoted_names(const std::vector<ValueInfo>& infos);

}  // namespace offramp
