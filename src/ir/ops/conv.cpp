#include "ir/ops/conv.hpp"

#include "ir/ops/support.hpp"

namespace offramp::ir {
namespace {

void check_operands(Inference& inference, const Window& window, std::int64_t groups) {
  const Type& x = inference.input(0);
  const Type& weights = inference.input(1);
  require_number(x, "the input");
  require_min_rank(x, 3, "the input");
  require_dtype(weights, x.dtype, "the weights");
  require_rank(weights, x.rank(), "the weights");
  window.check(x.rank() - 2);
  for (int axis = 0; axis < window.rank(); ++axis) {
    inference.require_equal(weights.shape[axis + 2], window.kernel[axis], "the kernel size");
  }
  if (groups < 1) {
    fail<ModelError>("expected at least one group, found {}", groups);
  }
  inference.require_equal(weights.shape[0], floor_div(weights.shape[0], groups) * groups,
                          "the first axis of the weights, which the groups must divide,");
}

Type result_type(Inference& inference, const Dim& channels, Dims sizes) {
  const Type& x = inference.input(0);
  if (inference.has_input(2)) {
    require_dtype(inference.input(2), x.dtype, "the bias");
    require_shape(inference, inference.input(2), {channels}, "the bias");
  }
  sizes.insert(sizes.begin(), {x.shape[0], channels});
  return {x.dtype, sizes};
}

/// The operands as doubles, and the sums that start out as the bias.
struct Problem {
  Problem(const Evaluation& evaluation, const Window& window, std::int64_t groups)
      : input(strided_input(evaluation, 0).shape()),
        output(evaluation.output_shape()),
        input_plane(size_from(input, 2)),
        output_plane(size_from(output, 2)),
        group_inputs(input[1] / groups),
        group_outputs(output[1] / groups),
        taps(element_count(window.kernel)),
        before(evaluation.bindings()(window.pads_before)),
        x(doubles_of(evaluation, 0)),
        weights(doubles_of(evaluation, 1)),
        sums(element_count(output)) {
    if (evaluation.has_input(2)) {
      const std::vector<double> bias = doubles_of(evaluation, 2);
      for (std::size_t i = 0; i < sums.size(); ++i) {
        sums[i] = bias[(i / output_plane) % output[1]];
      }
    }
  }

  bool has_work() const { return !sums.empty() && !weights.empty(); }
  /// Planes count over samples and channels together.
  std::int64_t input_planes() const { return input[0] * input[1]; }
  double* output_for(std::int64_t plane, std::int64_t group_output) {
    return sums.data() + (((plane / group_inputs * group_outputs) + group_output) * output_plane);
  }

  Shape input;
  Shape output;
  std::int64_t input_plane;
  std::int64_t output_plane;
  std::int64_t group_inputs;
  std::int64_t group_outputs;
  std::int64_t taps;
  Shape before;
  std::vector<double> x;
  std::vector<double> weights;
  std::vector<double> sums;
};

/// Adds what one tap of every filter contributes; `sources` are the input positions it meets.
void add_tap(Problem& p, std::int64_t tap, const std::vector<std::int64_t>& sources) {
  std::vector<double> seen(sources.size());
  for (std::int64_t plane = 0; plane < p.input_planes(); ++plane) {
    for (std::size_t i = 0; i < sources.size(); ++i) {
      seen[i] = sources[i] < 0 ? 0 : p.x[(plane * p.input_plane) + sources[i]];
    }
    const std::int64_t group = plane % p.input[1] / p.group_inputs;
    for (std::int64_t o = 0; o < p.group_outputs; ++o) {
      const std::int64_t filter = (group * p.group_outputs) + o;
      const double weight =
          p.weights[(((filter * p.group_inputs) + (plane % p.group_inputs)) * p.taps) + tap];
      double* sums = p.output_for(plane, o);
      for (std::size_t i = 0; i < seen.size(); ++i) {
        sums[i] += weight * seen[i];
      }
    }
  }
}

/// The same for a transposed convolution; `targets` are the output positions the tap reaches.
void spread_tap(Problem& p, std::int64_t tap, const std::vector<std::int64_t>& targets) {
  for (std::int64_t plane = 0; plane < p.input_planes(); ++plane) {
    const double* values = p.x.data() + (plane * p.input_plane);
    for (std::int64_t o = 0; o < p.group_outputs; ++o) {
      const double weight =
          p.weights[((((plane % p.input[1]) * p.group_outputs) + o) * p.taps) + tap];
      double* sums = p.output_for(plane, o);
      for (std::size_t i = 0; i < targets.size(); ++i) {
        if (targets[i] >= 0) {
          sums[targets[i]] += weight * values[i];
        }
      }
    }
  }
}

double filter_size(const Type& weights) {
  return count_elements(std::span(weights.shape).subspan(1));
}

}  // namespace

void Conv::fields(Fields& fields) const {
  window.fields(fields);
  fields("groups", groups);
}

Types Conv::infer(Inference& inference) const {
  check_operands(inference, window, groups);
  const Type& x = inference.input(0);
  const Type& weights = inference.input(1);
  inference.require_equal(x.shape[1], weights.shape[1] * groups, "the number of input channels");
  return {result_type(inference, weights.shape[0], window.output_sizes(inference, x))};
}

void Conv::evaluate(Evaluation& evaluation) const {
  Problem problem(evaluation, window, groups);
  Shape tap(window.rank(), 0);
  for (std::int64_t number = 0; problem.has_work() && number < problem.taps; ++number) {
    add_tap(problem, number,
            window.positions(tap, problem.before, spatial_axes(problem.input),
                             spatial_axes(problem.output)));
    next_index(tap, window.kernel);
  }
  evaluation.set_output(0, std::span<const double>(problem.sums));
}

double Conv::flops(const Types& inputs, const Types& outputs) const {
  return 2 * count_elements(outputs[0].shape) * filter_size(inputs[1]);
}

void ConvTranspose::fields(Fields& fields) const {
  window.fields(fields);
  fields("groups", groups);
}

Types ConvTranspose::infer(Inference& inference) const {
  check_operands(inference, window, groups);
  const Type& x = inference.input(0);
  const Type& weights = inference.input(1);
  inference.require_equal(x.shape[1], weights.shape[0], "the number of input channels");
  Dims sizes;
  for (int axis = 0; axis < window.rank(); ++axis) {
    sizes.push_back(((x.shape[axis + 2] - 1) * window.strides[axis]) + window.extent(axis) -
                    window.pads_before[axis] - window.pads_after[axis]);
    inference.require_at_least(sizes.back(), 0, "a size of the result");
  }
  return {result_type(inference, weights.shape[1] * groups, sizes)};
}

void ConvTranspose::evaluate(Evaluation& evaluation) const {
  Problem problem(evaluation, window, groups);
  Shape tap(window.rank(), 0);
  for (std::int64_t number = 0; problem.has_work() && number < problem.taps; ++number) {
    spread_tap(problem, number,
               window.positions(tap, problem.before, spatial_axes(problem.output),
                                spatial_axes(problem.input)));
    next_index(tap, window.kernel);
  }
  evaluation.set_output(0, std::span<const double>(problem.sums));
}

double ConvTranspose::flops(const Types& inputs, const Types& /*outputs*/) const {
  return 2 * count_elements(inputs[0].shape) * filter_size(inputs[1]);
}

}  // namespace offramp::ir
