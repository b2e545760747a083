#include "ir/ops/sampling.hpp"

#include <cmath>

#include "backends/cpu/ops/indices.hpp"
#include "ir/ops/detection.hpp"

namespace offramp::cpu {
namespace {

/// A weighted sum of any number of pixels, over all their channels.
class PixelBlend {
 public:
  PixelBlend(const Kernels& kernels, Index channels, float* out)
      : kernels_(&kernels), channels_(channels), out_(out) {}

  void add(const float* pixel, float weight) {
    if (count_ == std::ssize(pixels_)) {
      store();
      pixels_[0] = out_;
      weights_[0] = 1;
      count_ = 1;
    }
    pixels_[count_] = pixel;
    weights_[count_++] = weight;
  }

  void store() const {
    kernels_->blend_rows({.table = pixels_.data(), .count = count_, .size = channels_},
                         weights_.data(), out_);
  }

 private:
  const Kernels* kernels_;
  Index channels_;
  float* out_;
  Index count_ = 0;
  std::array<const float*, 64> pixels_;
  std::array<float, 64> weights_;
};

void blend_bin(const ir::RoiSamples& down, const ir::RoiSamples& across, const float* image,
               Index stride, PixelBlend& blend) {
  const auto samples = static_cast<double>(down.count * across.count);
  for (Index i = 0; i < down.count; ++i) {
    const std::array<ir::RoiTap, 2> rows = down.taps(i);
    for (Index j = 0; j < across.count; ++j) {
      for (const ir::RoiTap& column : across.taps(j)) {
        for (const ir::RoiTap& row : rows) {
          blend.add(image + (row.pixel * across.size + column.pixel) * stride,
                    static_cast<float>(row.weight * column.weight / samples));
        }
      }
    }
  }
  blend.store();
}

void plan_roi_align(Planner& planner, const ir::Node& node, const ir::RoiPool& op) {
  const Shape shape = planner.shape(node.inputs[0]);
  const Matrix in = planner.matrix_input(node.inputs[0], channels_last(4));
  const Location regions = planner.dense_input(node.inputs[1]);
  const Indices samples(planner, node.inputs[2]);
  const Matrix out = planner.matrix_output(node.output(), channels_last(4));
  planner.add("roi align", [=](const Frame& frame) {
    const Index lines = samples.shape[0] * op.height;
    frame.for_ranges(
        lines, op.width * (4 * shape[1] + 256), [&](Index begin, Index end, int /*thread*/) {
          for (Index line = begin; line < end; ++line) {
            const auto [region, y] = divide(line, op.height);
            const float* corners = frame.at(regions) + 4 * region;
            const Index sample =
                samples.resolve(frame.at<std::byte>(samples.location), region, shape[0]);
            const float* image = frame.at(in.location) + sample * shape[2] * shape[3] * in.stride;
            const ir::RoiSamples down = op.samples(corners[1], corners[3], y, op.height, shape[2]);
            for (Index x = 0; x < op.width; ++x) {
              PixelBlend blend(frame.kernels(), shape[1],
                               frame.at(out.location) + (line * op.width + x) * out.stride);
              blend_bin(down, op.samples(corners[0], corners[2], x, op.width, shape[3]), image,
                        in.stride, blend);
            }
          }
        });
  });
}

/// Bilinear samples of images. Many channels are blended as vectors, and few where they lie.
class GridSampleStep {
 public:
  GridSampleStep(Planner& planner, const ir::Node& node, const ir::GridSample& op)
      : op_(op),
        in_(planner.layout().input(node.inputs[0])),
        grid_(planner.dense_input(node.inputs[1])),
        has_few_channels_(in_.shape[1] < least_vector_channels) {
    if (!has_few_channels_) {
      in_ = planner.layout().input(node.inputs[0], channels_last(4));
    }
    out_ =
        planner.layout().output(node.output(), has_few_channels_ ? row_major(4) : channels_last(4));
  }

  void operator()(const Frame& frame) const {
    const Index points = out_.shape[2] * out_.shape[3];
    const Index channels = in_.shape[1];
    const float* grid = frame.at(grid_);
    const float* in = frame.at(in_.location);
    float* out = frame.at(out_.location);
    frame.for_ranges(
        in_.shape[0] * points, 64 + channels, [&](Index begin, Index end, int /*thread*/) {
          for (Index i = begin; i < end; ++i) {
            const auto [sample, point] = divide(i, points);
            const float* image = in + sample * in_.strides[0];
            float* planes = out + sample * channels * points + point;
            if (has_few_channels_ && blend_inside(image, grid + 2 * i, planes, points)) {
              continue;
            }
            const Corners corners = corners_of(image, grid + 2 * i);
            if (has_few_channels_) {
              blend_planes(corners, planes, points);
            } else {
              frame.kernels().blend_rows(
                  {.table = corners.pixels.data(), .count = corners.count, .size = channels},
                  corners.weights.data(), out + i * channels);
            }
          }
        });
  }

 private:
  static constexpr Index least_vector_channels = 8;

  /// The two pixels around a position on one axis. A negative pixel is left out.
  struct Neighbours {
    std::array<Index, 2> pixels;
    std::array<float, 2> weights;
  };

  struct Corners {
    std::array<const float*, 4> pixels;
    std::array<float, 4> weights;
    Index count = 0;
  };

  float position_of(float coordinate, Index size) const {
    const float unit = (coordinate + 1) * 0.5F;
    return op_.align_corners ? unit * static_cast<float>(size - 1)
                             : unit * static_cast<float>(size) - 0.5F;
  }

  /// The usual case, in which all four pixels lie in the image. False for any other.
  bool blend_inside(const float* image, const float* point, float* out, Index plane_size) const {
    const float x = position_of(point[0], in_.shape[3]);
    const float y = position_of(point[1], in_.shape[2]);
    const bool is_inside = x >= 0 && x < static_cast<float>(in_.shape[3] - 1) && y >= 0 &&
                           y < static_cast<float>(in_.shape[2] - 1);
    if (!is_inside) {
      return false;
    }
    const auto column = static_cast<Index>(x);
    const auto line = static_cast<Index>(y);
    const float right = x - static_cast<float>(column);
    const float below = y - static_cast<float>(line);
    const Index across = in_.strides[3];
    const Index down = in_.strides[2];
    const float* at = image + line * down + column * across;
    for (Index channel = 0; channel < in_.shape[1]; ++channel, at += in_.strides[1]) {
      out[channel * plane_size] = (1 - below) * ((1 - right) * at[0] + right * at[across]) +
                                  below * ((1 - right) * at[down] + right * at[down + across]);
    }
    return true;
  }

  Neighbours neighbours_of(float coordinate, Index size) const {
    const auto last = static_cast<float>(size - 1);
    float position = position_of(coordinate, size);
    const bool clamps = op_.outside == ir::Outside::Border;
    if (clamps) {
      position = position > 0 ? std::min(position, last) : 0;
    } else if (std::isnan(position) || position < -1 || position >= static_cast<float>(size)) {
      return {{-1, -1}, {}};
    }
    const Index base = position < 0 ? -1 : std::min(static_cast<Index>(position), size - 1);
    const float ahead = position - static_cast<float>(base);
    return {{base, base + 1 < size ? base + 1 : clamps ? base : -1}, {1 - ahead, ahead}};
  }

  Corners corners_of(const float* image, const float* point) const {
    const Neighbours across = neighbours_of(point[0], in_.shape[3]);
    const Neighbours down = neighbours_of(point[1], in_.shape[2]);
    Corners corners;
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const Index y = down.pixels[i / 2];
      const Index x = across.pixels[i % 2];
      if (x >= 0 && y >= 0) {
        corners.pixels[corners.count] = image + y * in_.strides[2] + x * in_.strides[3];
        corners.weights[corners.count++] = down.weights[i / 2] * across.weights[i % 2];
      }
    }
    return corners;
  }

  void blend_planes(const Corners& corners, float* out, Index plane_size) const {
    for (Index channel = 0; channel < in_.shape[1]; ++channel) {
      float sum = 0;
      for (Index i = 0; i < corners.count; ++i) {
        sum += corners.weights[i] * corners.pixels[i][channel * in_.strides[1]];
      }
      out[channel * plane_size] = sum;
    }
  }

  ir::GridSample op_;
  View in_;
  Location grid_;
  bool has_few_channels_;
  View out_;
};

}  // namespace

PlanFunction lower_roi_pool(Lowering& lowering) {
  const ir::RoiPool& op = *lowering.op().as<ir::RoiPool>();
  const DType samples = lowering.input_type(2).dtype;
  lowering.require_float32();
  if (op.mode != ir::RoiMode::AlignAverage || lowering.input_type(1).dtype != DType::Float32 ||
      (samples != DType::Int64 && samples != DType::Int32)) {
    fail<UnsupportedError>("the kernel only averages, over float32 regions with integer indices");
  }
  return [op](Planner& planner, const ir::Node& node) { plan_roi_align(planner, node, op); };
}

PlanFunction lower_grid_sample(Lowering& lowering) {
  const ir::GridSample& op = *lowering.op().as<ir::GridSample>();
  lowering.require_float32();
  if (op.mode != ir::ResizeMode::Linear || op.outside == ir::Outside::Reflection ||
      lowering.output_type().rank() != 4 || lowering.input_type(1).dtype != DType::Float32) {
    fail<UnsupportedError>("the kernel is bilinear in two axes of float32, and does not reflect");
  }
  return [op](Planner& planner, const ir::Node& node) {
    planner.add("grid sample", GridSampleStep(planner, node, op));
  };
}

}  // namespace offramp::cpu
