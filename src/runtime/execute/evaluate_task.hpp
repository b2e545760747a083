#pragma once

#include <span>
#include <vector>

#include "runtime/compile/schedule.hpp"

// Host values meet symbolic types here. Kernels trust their shapes, so whatever enters a program or
// leaves an evaluator is checked against its type.

namespace offramp::runtime {

/// Runs an Evaluate task. Errors name its node.
std::vector<Value> evaluate_task(const Task& task, const Schedule& schedule,
                                 std::vector<Value> inputs, const Bindings& bindings,
                                 const Limits& limits, const RunControl& control);

/// Gives values to the symbols that an Evaluate task defines, from what it read and made.
void bind_task_symbols(const Task& task, const Schedule& schedule, const Value* first_input,
                       std::span<const Value> outputs, Bindings& bindings);

/// Binds the symbols that stand alone in the inputs' shapes, unless they are bound already. Throws
/// an InputError that names the first input that does not fit its type.
void bind_inputs(const Schedule& schedule, std::span<const Value> inputs, Bindings& bindings);

}  // namespace offramp::runtime
