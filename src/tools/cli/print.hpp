#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "support/table.hpp"

namespace offramp::cli {

using Json = nlohmann::ordered_json;

/// Names from a model need not be UTF-8; bytes that are not become U+FFFD.
void print_json(const Json& json);

/// Shows control characters as '?', so that names from a model cannot drive the terminal.
void print_text(std::string text);

}  // namespace offramp::cli
