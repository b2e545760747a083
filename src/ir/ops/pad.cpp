#include "ir/ops/pad.hpp"

#include <algorithm>
#include <array>

#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

std::int64_t wrapped(std::int64_t index, std::int64_t period) {
  const std::int64_t rest = index % period;
  return rest < 0 ? rest + period : rest;
}

/// Where an index outside [0, size) takes its value from.
std::int64_t source_index(PadMode mode, std::int64_t index, std::int64_t size) {
  if (mode == PadMode::Edge || size == 1) {
    return std::clamp<std::int64_t>(index, 0, size - 1);
  }
  if (mode == PadMode::Wrap) {
    return wrapped(index, size);
  }
  const std::int64_t period = 2 * (size - 1);
  const std::int64_t phase = wrapped(index, period);
  return phase < size ? phase : period - phase;
}

/// Fills the padding of one axis from the data in the middle of it.
void extend_axis(PadMode mode, const Tensor& output, int axis, std::int64_t before,
                 std::int64_t size) {
  for (std::int64_t i = 0; i < output.shape()[axis]; ++i) {
    if (i < before || i >= before + size) {
      const std::int64_t source = before + source_index(mode, i - before, size);
      copy_elements(narrowed_view(output, axis, source, 1), narrowed_view(output, axis, i, 1));
    }
  }
}

}  // namespace

std::string_view to_string(PadMode mode) {
  constexpr auto names = std::to_array<std::string_view>({"Constant", "Reflect", "Edge", "Wrap"});
  return names[static_cast<std::size_t>(mode)];
}

Types Pad::infer(Inference& inference) const {
  Type result = inference.input(0);
  require_count(before.size(), result.rank(), "leading pads");
  require_count(after.size(), result.rank(), "trailing pads");
  if (inference.has_input(1)) {
    require_dtype(inference.input(1), result.dtype, "the fill value");
    require_rank(inference.input(1), 0, "the fill value");
  }
  for (int axis = 0; axis < result.rank(); ++axis) {
    inference.require_at_least(before[axis], 0, "the padding");
    inference.require_at_least(after[axis], 0, "the padding");
    const Dim added = before[axis] + after[axis];
    if (mode != PadMode::Constant) {
      inference.require_at_least(result.shape[axis], min(added, 1), "the size of a padded axis");
    }
    result.shape[axis] = result.shape[axis] + added;
  }
  return {result};
}

void Pad::evaluate(Evaluation& evaluation) const {
  const Tensor& x = strided_input(evaluation, 0);
  const Tensor& output = evaluation.allocate_output();
  if (output.size() == 0) {
    return;
  }
  if (mode == PadMode::Constant && evaluation.has_input(1)) {
    copy_elements(broadcast_view(strided_input(evaluation, 1), output.shape()), output);
  }
  const Shape first = evaluation.bindings()(before);
  copy_elements(
      x, strided_view(output, offset_of(first, output.strides()), x.shape(), output.strides()));
  for (int axis = 0; mode != PadMode::Constant && axis < x.rank(); ++axis) {
    extend_axis(mode, output, axis, first[axis], x.shape()[axis]);
  }
}

}  // namespace offramp::ir
