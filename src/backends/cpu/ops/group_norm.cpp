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

}  // namespace

PlanFunction lower_group_norm(Lowering& lowering) {
  lowering.require_float32();
  return [norm = *lowering.op().as<ir::GroupNorm>()](Planner& planner, const ir::Node& node) {
    planner.add("group norm", GroupNormStep(planner, node, norm));
  };
}

}  // namespace offramp::cpu
