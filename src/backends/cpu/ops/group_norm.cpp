#include <cmath>

#include "backends/cpu/ops/lowering.hpp"
#include "ir/ops/norm.hpp"

namespace offramp::cpu {
namespace {

/// Takes each channel's mean and spread over stretches of pixels, merges them by group, and then
/// applies one factor and one offset to each channel.
class GroupNormStep {
 public:
  GroupNormStep(Planner& planner, const ir::Node& node, const ir::GroupNorm& norm)
      : epsilon_(norm.epsilon), groups_(planner.bindings()(norm.groups)) {
    const Shape shape = planner.shape(node.output());
    const AxisOrder order = channels_last(static_cast<int>(shape.size()));
    batch_ = shape[0];
    channels_ = shape[1];
    pixels_ = element_count(shape) / batch_ / channels_;
    stretches_ = divide_up(pixels_, stretch_length);
    in_ = planner.matrix_input(node.inputs[0], order);
    scale_ = planner.dense_input(node.inputs[1]);
    bias_ = planner.dense_input(node.inputs[2]);
    out_ = planner.matrix_output(node.output(), order);
    moments_ = planner.scratch_floats(batch_ * stretches_ * 3 * channels_);
    affines_ = planner.scratch_floats(batch_ * 3 * channels_);
  }

  void operator()(const Frame& frame) const {
    for_stretches(frame, &GroupNormStep::measure);
    for (Index sample = 0; sample < batch_; ++sample) {
      for (Index group = 0; group < groups_; ++group) {
        merge(frame, sample, group);
      }
    }
    for_stretches(frame, &GroupNormStep::apply);
  }

 private:
  static constexpr Index stretch_length = 128;

  Index length_of(Index stretch) const {
    return std::min(stretch_length, pixels_ - stretch % stretches_ * stretch_length);
  }
  Index first_pixel(Index stretch) const {
    return stretch / stretches_ * pixels_ + stretch % stretches_ * stretch_length;
  }

  void for_stretches(const Frame& frame,
                     void (GroupNormStep::*visit)(const Frame&, Index) const) const {
    frame.for_ranges(batch_ * stretches_, length_of(0) * channels_ * 2,
                     [&](Index begin, Index end, int /*thread*/) {
                       for (Index stretch = begin; stretch < end; ++stretch) {
                         (this->*visit)(frame, stretch);
                       }
                     });
  }

  void measure(const Frame& frame, Index stretch) const {
    const RowSet rows{.data = frame.at(in_.location) + first_pixel(stretch) * in_.stride,
                      .stride = in_.stride,
                      .count = length_of(stretch),
                      .size = channels_};
    float* means = frame.at(moments_) + stretch * 3 * channels_;
    float* errors = means + channels_;
    // Measured from the first pixel, a mean's error follows the channel's spread and not its level.
    frame.kernels().deviations(rows, rows.data, errors);
    for (Index c = 0; c < channels_; ++c) {
      const float offset = errors[c] / static_cast<float>(rows.count);
      means[c] = rows.data[c] + offset;
      errors[c] = offset - (means[c] - rows.data[c]);
    }
    frame.kernels().squared_deviations(rows, means, means + 2 * channels_);
  }

  void merge(const Frame& frame, Index sample, Index group) const {
    const Index size = channels_ / groups_;
    const float* moments = frame.at(moments_) + group * size;
    const auto average = [&](const auto& term) {
      double sum = 0;
      for (Index stretch = sample * stretches_; stretch < (sample + 1) * stretches_; ++stretch) {
        const float* means = moments + stretch * 3 * channels_;
        const auto length = static_cast<double>(length_of(stretch));
        for (Index c = 0; c < size; ++c) {
          sum += term(length, means[c], means[channels_ + c], means[2 * channels_ + c]);
        }
      }
      return sum / static_cast<double>(pixels_ * size);
    };
    const double mean = average(
        [](double length, double own, double error, double) { return length * (own + error); });
    const double variance = average([&](double length, double own, double error, double squares) {
      return squares + length * (own - mean) * (own - mean + 2 * error);
    });
    const float* scale = frame.at(scale_);
    const float* bias = frame.at(bias_);
    float* affine = frame.at(affines_) + sample * 3 * channels_;
    for (Index c = group * size; c < (group + 1) * size; ++c) {
      const double factor = scale[c] / std::sqrt(std::max(variance, 0.0) + epsilon_);
      affine[c] = static_cast<float>(mean);
      affine[channels_ + c] = static_cast<float>(factor);
      affine[2 * channels_ + c] = static_cast<float>(bias[c] - (mean - affine[c]) * factor);
    }
  }

  void apply(const Frame& frame, Index stretch) const {
    const float* affine = frame.at(affines_) + stretch / stretches_ * 3 * channels_;
    const Index first = first_pixel(stretch);
    MapBlock block{.out = frame.at(out_.location) + first * out_.stride,
                   .out_stride = out_.stride,
                   .rows = length_of(stretch),
                   .columns = channels_};
    block.operands = {{{frame.at(in_.location) + first * in_.stride, in_.stride}, {affine}}};
    frame.kernels().map(MapKind::Sub)(block);
    block.operands = {{{block.out, out_.stride}, {affine + channels_}, {affine + 2 * channels_}}};
    frame.kernels().map(MapKind::MulAdd)(block);
  }

  double epsilon_;
  Index groups_;
  Index batch_;
  Index channels_;
  Index pixels_;
  Index stretches_;
  Matrix in_;
  Location scale_;
  Location bias_;
  Matrix out_;
  /// For each stretch, the channels' rounded means, what rounding took from those, and the sums of
  /// squared deviations from the rounded ones.
  Location moments_;
  /// For each sample, what to subtract from each channel, what to multiply it by, and what to add.
  Location affines_;
};

/// The mean and the variance of a run of floats, taken a cache-sized piece at a time.
std::pair<double, double> moments_of(const Kernels& kernels, const float* values, Index size) {
  std::array<float, 2048> piece;
  std::array<float, max_lanes> origin;
  const auto subtract = [&](const float* from, Index count, float value) {
    origin.fill(value);
    kernels.map(MapKind::Sub)({{{{from}, {origin.data(), 0, 0}}}, piece.data(), 0, 1, count});
  };
  const auto sum_of_squares = [&](Index count) {
    float sum = 0;
    kernels.dot_rows({.data = piece.data(), .count = 1, .size = count}, piece.data(), &sum);
    return sum;
  };
  double mean = 0;
  double squares = 0;
  for (Index done = 0; done < size; done += std::ssize(piece)) {
    const Index count = std::min<Index>(std::ssize(piece), size - done);
    // Measured from the first value, a mean's error follows the spread and not the level.
    subtract(values + done, count, values[done]);
    const float offset =
        kernels.fold(FoldKind::Sum).along_row(piece.data(), count) / static_cast<float>(count);
    // Taking the mean's share out of the squares loses up to three bits, or else is not done.
    const float of_mean = offset * offset * static_cast<float>(count);
    float own_squares = sum_of_squares(count) - of_mean;
    const bool is_accurate = of_mean < 7 * own_squares && own_squares < infinity;
    if (!is_accurate) {
      subtract(piece.data(), count, offset);
      own_squares = sum_of_squares(count);
    }
    const double difference = double{values[done]} + offset - mean;
    const double share = static_cast<double>(count) / static_cast<double>(done + count);
    mean += difference * share;
    squares += own_squares + difference * difference * share * static_cast<double>(done);
  }
  return {mean, squares / static_cast<double>(size)};
}

/// `(in - affine[0]) * affine[1] + affine[2]`
void rescale_plane(const Kernels& kernels, const float* in, Index size, std::array<float, 3> affine,
                   float* out) {
  std::array<std::array<float, max_lanes>, 3> vectors;
  for (std::size_t i = 0; i < affine.size(); ++i) {
    vectors[i].fill(affine[i]);
  }
  if (affine[0] != 0) {
    kernels.map(MapKind::Sub)({{{{in}, {vectors[0].data(), 0, 0}}}, out, 0, 1, size});
    in = out;
  }
  kernels.map(MapKind::MulAdd)(
      {{{{in}, {vectors[1].data(), 0, 0}, {vectors[2].data(), 0, 0}}}, out, 0, 1, size});
}

/// For a row-major input, in which each group is one run of memory.
void plan_planar_norm(Planner& planner, const ir::Node& node, const ir::GroupNorm& norm,
                      const View& in) {
  const Index groups = planner.bindings()(norm.groups);
  const Index channels = in.shape[1];
  const Index pixels = in.size() / in.shape[0] / channels;
  const Location scales = planner.dense_input(node.inputs[1]);
  const Location biases = planner.dense_input(node.inputs[2]);
  const Location out = planner.layout().output(node.output(), row_major(in.rank())).location;
  planner.add("group norm planar", [=, epsilon = norm.epsilon,
                                    size = channels / groups](const Frame& frame) {
    frame.for_ranges(
        in.shape[0] * groups, 4 * size * pixels, [&](Index begin, Index end, int /*thread*/) {
          for (Index group = begin; group < end; ++group) {
            const auto [mean, variance] = moments_of(
                frame.kernels(), frame.at(in.location) + group * size * pixels, size * pixels);
            for (Index plane = group * size; plane < (group + 1) * size; ++plane) {
              const double factor =
                  frame.at(scales)[plane % channels] / std::sqrt(variance + epsilon);
              // A mean no larger than the spread can be taken off together with the bias.
              const float level = mean * mean <= variance ? 0 : static_cast<float>(mean);
              const double bias = frame.at(biases)[plane % channels] - (mean - level) * factor;
              rescale_plane(frame.kernels(), frame.at(in.location) + plane * pixels, pixels,
                            {level, static_cast<float>(factor), static_cast<float>(bias)},
                            frame.at(out) + plane * pixels);
            }
          }
        });
  });
}

}  // namespace

PlanFunction lower_group_norm(Lowering& lowering) {
  lowering.require_float32();
  return [norm = *lowering.op().as<ir::GroupNorm>()](Planner& planner, const ir::Node& node) {
    constexpr Index least_plane = 64;
    const View in = planner.layout().input(node.inputs[0]);
    if (in.is_dense(row_major(in.rank())) && in.size() >= least_plane * in.shape[0] * in.shape[1]) {
      plan_planar_norm(planner, node, norm, in);
    } else {
      planner.add("group norm", GroupNormStep(planner, node, norm));
    }
  };
}

}  // namespace offramp::cpu
