#pragma once

#include <string>
#include <vector>

#include "offramp/model.hpp"

namespace offramp::analysis {

/// With U+FFFD for whatever is not UTF-8, as in the JSON reports.
std::string valid_utf8(const std::string& text);

std::string to_json(const std::vector<ValueInfo>& values);

}  // namespace offramp::analysis
