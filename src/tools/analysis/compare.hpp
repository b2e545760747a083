#pragma once

#include <string>

#include "offramp/tools.hpp"

namespace offramp::analysis {

Verification::Comparison compare(const std::string& name, const Value& found,
                                 const Value& expected);

/// What rounding alone stays under.
double default_tolerance(Precision precision);

}  // namespace offramp::analysis
