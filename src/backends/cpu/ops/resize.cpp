#include "ir/ops/resize.hpp"
#include "backends/cpu/engine/quad.hpp"
#include "backends/cpu/ops/axis_split.hpp"
#include "backends/cpu/ops/lowering.hpp"

namespace offramp::cpu {
namespace {

/// Fewer elements than this are blended faster one by one than in part of a vector.
constexpr Index least_vector_run = 5;

bool is_identity(const ir::ResizeTaps& taps, Index input_size) {
  bool same = taps.width == 1 && std::ssize(taps.indices) == input_size;
  for (Index i = 0; same && i < input_size; ++i) {
    same = taps.indices[i] == i;
  }
  return same;
}

/// Interpolates along one axis.
class BlendStep {
 public:
  BlendStep(Planner& planner, const AxisSplit& split, const View& from, ir::ResizeTaps taps,
            const View& to)
      : split_(split),
        width_(taps.width),
        count_(std::ssize(taps.indices) / taps.width),
        indices_(std::move(taps.indices)),
        weights_(taps.weights.begin(), taps.weights.end()),
        in_(from.location),
        out_(to.location),
        lists_(planner.workspace(width_ * sizeof(float*))) {}

  void operator()(const Frame& frame) const {
    if (split_.inner == 1 && width_ == 2) {
      frame.for_ranges(split_.outer * count_, 4, [&](Index begin, Index end, int /*thread*/) {
        blend_neighbours(frame, begin, end);
      });
      return;
    }
    frame.for_ranges(split_.outer * count_, (split_.inner + 4) * width_,
                     [&](Index begin, Index end, int thread) { blend(frame, begin, end, thread); });
  }

 private:
  /// Linear interpolation along the innermost axis.
  void blend_neighbours(const Frame& frame, Index begin, Index end) const {
    float* out = frame.at(out_);
    while (begin < end) {
      const auto [line, position] = divide(begin, count_);
      const float* in = frame.at(in_) + line * split_.size;
      const Index* at = &indices_[2 * position];
      const float* weights = &weights_[2 * position];
      const Index stop = std::min(end, (line + 1) * count_);
      for (; begin + 4 <= stop; begin += 4, at += 8, weights += 8) {
        const Quad low = load_quad(weights) * Quad{in[at[0]], in[at[1]], in[at[2]], in[at[3]]};
        const Quad high = load_quad(weights + 4) * Quad{in[at[4]], in[at[5]], in[at[6]], in[at[7]]};
        store_quad(__builtin_shufflevector(low, high, 0, 2, 4, 6) +
                       __builtin_shufflevector(low, high, 1, 3, 5, 7),
                   out + begin);
      }
      for (; begin < stop; ++begin, at += 2, weights += 2) {
        out[begin] = weights[0] * in[at[0]] + weights[1] * in[at[1]];
      }
    }
  }

  void blend(const Frame& frame, Index begin, Index end, int thread) const {
    const float* in = frame.at(in_) + begin / count_ * split_.size * split_.inner;
    float* out = frame.at(out_) + begin * split_.inner;
    const auto** rows = frame.at<const float*>(lists_, thread);
    for (Index i = begin, position = begin % count_; i < end; ++i, out += split_.inner) {
      const Index* indices = &indices_[position * width_];
      const float* weights = &weights_[position * width_];
      if (split_.inner < least_vector_run) {
        for (Index channel = 0; channel < split_.inner; ++channel) {
          float sum = 0;
          for (Index tap = 0; tap < width_; ++tap) {
            sum += weights[tap] * in[indices[tap] * split_.inner + channel];
          }
          out[channel] = sum;
        }
      } else {
        for (Index tap = 0; tap < width_; ++tap) {
          rows[tap] = in + indices[tap] * split_.inner;
        }
        frame.kernels().blend_rows({.table = rows, .count = width_, .size = split_.inner}, weights,
                                   out);
      }
      if (++position == count_) {
        position = 0;
        in += split_.size * split_.inner;
      }
    }
  }

  AxisSplit split_;
  Index width_;
  Index count_;
  std::vector<Index> indices_;
  std::vector<float> weights_;
  Location in_;
  Location out_;
  Workspace lists_;
};

/// Picks the pixels of a channels-last image in one step, which may read and write parts of
/// Concats.
void plan_nearest_pixels(Planner& planner, const ir::Node& node, std::vector<Index> lines,
                         std::vector<Index> columns) {
  const Matrix in = planner.matrix_input(node.inputs[0], channels_last(4));
  const Matrix out = planner.matrix_output(node.output(), channels_last(4));
  planner.add("resize nearest", [=, shape = planner.shape(node.inputs[0]), lines = std::move(lines),
                                 columns = std::move(columns)](const Frame& frame) {
    const Index width = std::ssize(columns);
    frame.for_ranges(
        shape[0] * std::ssize(lines), width * shape[1],
        [&](Index begin, Index end, int /*thread*/) {
          for (Index line = begin; line < end; ++line) {
            const auto [sample, y] = divide(line, std::ssize(lines));
            const float* from =
                frame.at(in.location) + (sample * shape[2] + lines[y]) * shape[3] * in.stride;
            float* to = frame.at(out.location) + line * width * out.stride;
            for (Index x = 0; x < width; ++x) {
              std::copy_n(from + columns[x] * in.stride, shape[1], to + x * out.stride);
            }
          }
        });
  });
}

void plan_resize(Planner& planner, const ir::Node& node, const ir::Resize& resize) {
  const Shape input = planner.shape(node.inputs[0]);
  const Shape output = planner.shape(node.output());
  std::vector<ir::ResizeTaps> tables;
  std::vector<int> axes;
  for (int axis = 0; axis < input.size(); ++axis) {
    tables.push_back(resize.taps(axis, input[axis], output[axis]));
    if (!is_identity(tables.back(), input[axis])) {
      axes.push_back(axis);
    }
  }
  const View in = planner.layout().input(node.inputs[0]);
  if (in.dtype == DType::Float32 && in.rank() == 4 && axes == std::vector{2, 3} &&
      tables[2].width == 1 && tables[3].width == 1 && in.strides[1] == 1 && input[1] >= max_lanes &&
      !planner.is_result(node.output())) {
    plan_nearest_pixels(planner, node, std::move(tables[2].indices), std::move(tables[3].indices));
    return;
  }
  plan_axis_passes(
      planner, node, axes, [&](int axis, const AxisSplit& split, const View& from, const View& to) {
        ir::ResizeTaps& taps = tables[axis];
        if (taps.width == 1) {
          plan_take(planner, "resize nearest", split, from, std::move(taps.indices), to);
        } else {
          planner.add("resize", BlendStep(planner, split, from, std::move(taps), to));
        }
      });
}

}  // namespace

PlanFunction lower_resize(Lowering& lowering) {
  const ir::Resize& resize = *lowering.op().as<ir::Resize>();
  if (resize.mode != ir::ResizeMode::Nearest) {
    lowering.require_float32();
  }
  if (resize.coordinates == ir::CoordinateMode::TfCropAndResize) {
    fail<UnsupportedError>("no kernel for tf_crop_and_resize");
  }
  return [resize](Planner& planner, const ir::Node& node) { plan_resize(planner, node, resize); };
}

}  // namespace offramp::cpu
