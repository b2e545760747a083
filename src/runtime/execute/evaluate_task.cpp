#include "runtime/execute/evaluate_task.hpp"

#include <algorithm>

#include "ir/evaluation.hpp"
#include "ir/ops/sizes.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "tensor/convert.hpp"
#include "tensor/sequence.hpp"
#include "tensor/shape.hpp"

namespace offramp::runtime {
namespace {

std::string describe(const Value& value) {
  return value.is_tensor() ? to_string(ir::Type::of(value.tensor()))
                           : std::string(to_string(value.kind()));
}

/// Everything but the sizes.
bool has_form(const Value& value, const ir::Type& type) {
  if (type.kind == Value::Kind::None || (value.kind() == Value::Kind::None && type.optional)) {
    return true;
  }
  if (value.kind() != type.kind) {
    return false;
  }
  const bool takes_any_dtype = type.dtype == DType::Undefined;
  if (value.kind() == Value::Kind::Sequence) {
    return takes_any_dtype || Sequence::of(value).has_only(type.dtype);
  }
  return !value.is_tensor() || ((takes_any_dtype || value.tensor().dtype() == type.dtype) &&
                                (!type.ranked || value.tensor().rank() == type.rank()));
}

/// For a value of the right form.
void bind_bare_symbols(const Value& value, const ir::Type& type, Bindings& bindings) {
  for (int axis = 0; type.is_shaped_tensor() && axis < type.rank(); ++axis) {
    if (type.shape[axis].is_symbol() && !bindings.find(type.shape[axis])) {
      bindings.bind(type.shape[axis], value.tensor().shape()[axis]);
    }
  }
}

/// For a value of the right form.
std::optional<int> first_wrong_axis(const Value& value, const ir::Type& type,
                                    const Bindings& bindings) {
  for (int axis = 0; type.is_shaped_tensor() && axis < type.rank(); ++axis) {
    if (bindings(type.shape[axis]) != value.tensor().shape()[axis]) {
      return axis;
    }
  }
  return std::nullopt;
}

bool would_fit_channels_first(const Shape& found, const Dims& expected) {
  const Shape moved = permuted(found, inverse(channels_last(static_cast<int>(found.size()))));
  return found.size() >= 3 && expected[1].is_constant() &&
         std::equal(
             moved.begin(), moved.end(), expected.begin(),
             [](std::int64_t size, const Dim& dim) { return !dim.is_constant() || dim == size; });
}

std::string hint(const Schedule& schedule, const Tensor& tensor, const ir::Type& type, int axis,
                 const Bindings& bindings) {
  const Dim& size = type.shape[axis];
  if (size.is_constant()) {
    return would_fit_channels_first(tensor.shape(), type.shape)
               ? "; the array looks channels-last, and the model wants channels first"
               : "";
  }
  for (const SlotId id : schedule.inputs) {
    const Slot& other = schedule.slots[id];
    if (contains(other.type.shape, size)) {
      return fmt::format("; {} is {} in input '{}'", size, bindings(size), other.name);
    }
  }
  return "";
}

}  // namespace

std::vector<Value> evaluate_task(const Task& task, const Schedule& schedule,
                                 std::vector<Value> inputs, const Bindings& bindings,
                                 const Limits& limits, const RunControl& control) {
  auto types = transformed<std::vector<const ir::Type*>>(
      task.outputs, [&](const SlotId id) { return &schedule.slots[id].type; });
  try {
    if (task.control) {
      return task.control->run(std::move(inputs), bindings, control);
    }
    ir::Evaluation evaluation(std::move(inputs), std::move(types), bindings, limits.max_allocation);
    task.node->op.evaluate(evaluation);
    return evaluation.take_outputs();
  } catch (...) {
    rethrow_with_context(describe(*task.node));
  }
}

void bind_task_symbols(const Task& task, const Schedule& schedule, const Value* first_input,
                       std::span<const Value> outputs, Bindings& bindings) {
  if (const auto* read = task.node->op.as<ir::ReadDims>()) {
    const std::vector<std::int64_t> values = to_ints(first_input->tensor());
    for (std::size_t i = 0; i < values.size(); ++i) {
      bindings.bind(read->symbols[i], values[i]);
    }
  }
  for (std::size_t i = 0; i < task.outputs.size(); ++i) {
    const ir::Type& type = schedule.slots[task.outputs[i]].type;
    const bool formed = i < outputs.size() && has_form(outputs[i], type);
    if (formed) {
      bind_bare_symbols(outputs[i], type, bindings);
    }
    if (!formed || first_wrong_axis(outputs[i], type, bindings)) {
      fail<ModelError>("{}: output {}: expected {}, found {}", describe(*task.node), i, type,
                       i < outputs.size() ? describe(outputs[i]) : "nothing");
    }
  }
}

void bind_inputs(const Schedule& schedule, std::span<const Value> inputs, Bindings& bindings) {
  if (inputs.size() != schedule.inputs.size()) {
    fail<InputError>("expected {} inputs, found {}", schedule.inputs.size(), inputs.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Slot& slot = schedule.slots[schedule.inputs[i]];
    if (!has_form(inputs[i], slot.type)) {
      fail<InputError>("input '{}': expected {}, found {}", slot.name, slot.type,
                       describe(inputs[i]));
    }
    bind_bare_symbols(inputs[i], slot.type, bindings);
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Slot& slot = schedule.slots[schedule.inputs[i]];
    if (const std::optional<int> axis = first_wrong_axis(inputs[i], slot.type, bindings)) {
      fail<InputError>("input '{}': expected {}, found {}{}", slot.name, slot.type,
                       describe(inputs[i]),
                       hint(schedule, inputs[i].tensor(), slot.type, *axis, bindings));
    }
  }
}

}  // namespace offramp::runtime
