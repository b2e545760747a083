#pragma once

#include <span>

#include "formats/import_options.hpp"
#include "formats/tflite/model.hpp"

// What is settled about a model before any of it is translated.

namespace offramp::tflite {

using Operators = std::vector<const Operator*>;

/// For each subgraph: whether it, or one that it runs, changes a variable or a table.
std::vector<bool> subgraphs_with_effects(const Model& model);

/// In order, the operators that `outputs` depend on and those that have effects.
Operators needed_operators(const Subgraph& graph, std::span<const int> outputs,
                           const std::vector<bool>& has_effects);

/// Counts the operators, with those of each subgraph as often as it is named. Throws one
/// UnsupportedError that lists all the unknown ones, or a ModelError if a limit is passed.
std::int64_t survey(const Model& model, const Operators& operators,
                    const std::vector<bool>& has_effects, const formats::ImportOptions& options);

}  // namespace offramp::tflite
