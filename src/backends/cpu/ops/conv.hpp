#pragma once

#include <optional>
#include <span>

#include "backends/cpu/engine/gemm_grid.hpp"
#include "backends/cpu/ops/lowering.hpp"
#include "backends/cpu/ops/window.hpp"
#include "ir/ops/conv.hpp"

namespace offramp::cpu {

/// With fewer channels than this, a segment for each tap is too short to repay finding its rows.
inline constexpr Index few_channels = 8;

/// A convolution at one shape, over channels-last pixels.
struct ConvPlan {
  WindowGeometry geometry;
  Index in_channels;
  Index out_channels;
  bool is_depthwise;
  bool may_use_winograd;
  /// A matrix for each group, with a segment for each tap; if depthwise, one row for each tap.
  Panels weights;
  PlannedEpilogue epilogue;
  Matrix in = {};
  /// Whether the input and output are strips that stay in the cache, however large the image.
  bool is_in_cache = false;
};

/// A lowered Conv with its epilogue.
class ConvLayer {
 public:
  explicit ConvLayer(Lowering& lowering);

  /// Plans all but the input and the output. `inputs` are those of the node.
  ConvPlan plan(Planner& planner, std::span<const ir::ValueId> inputs) const;

 private:
  ir::Conv conv_;
  Dims input_shape_;
  Dims output_shape_;
  Weights weights_;
  Epilogue epilogue_;
};

/// Whether each channel is filtered by itself, with few enough rows of taps for that kernel.
bool is_depthwise(const ir::Conv& conv, Index in_channels, Index out_channels);

/// How to pack row-major weights as a matrix for each group, with a segment for each tap.
Arrangement arrange_groups(const Kernels& kernels, const ir::Conv& conv, const Shape& shape);
/// How to pack the weights of a depthwise convolution.
Arrangement arrange_depthwise(const Kernels& kernels, Index taps, Index channels);

/// `channels_last` or `row_major`.
using ImageOrder = AxisOrder (*)(int rank);

/// Copies an image with its padding, which leaves the geometry without any. The filler is as in
/// `plan_border`.
Matrix plan_padded_image(Planner& planner, ir::ValueId input, Location filler,
                         WindowGeometry& geometry, ImageOrder order = channels_last);

/// Sets `conv.in`. An image with few channels is copied with its padding, so that each row of taps
/// becomes one segment; this changes the geometry.
void plan_conv_input(Planner& planner, ir::ValueId input, ConvPlan& conv);

/// Convolution as a product whose left rows are found through a table of pointers.
class DirectConv {
 public:
  /// For blocks of up to `max_rows` pixels.
  DirectConv(Planner& planner, ConvPlan conv, Index max_rows);

  const ConvPlan& plan() const { return conv_; }
  /// Where the task's pixels read their channels. It holds until the thread's next call.
  LeftRows find_rows(const Frame& frame, const GemmGrid::Task& task, int thread) const;
  /// Computes a block of the group `task.product`, epilogue included. `out` is its first element.
  void compute(const Frame& frame, const GemmGrid::Task& task, LeftRows rows, float* out,
               Index out_stride, int thread, const Ahead& ahead = {}) const;
  /// The part of the input that is new to the pixels after the task's. Empty unless the weights
  /// stay in cache and the input does not.
  std::span<const float> input_after(const Frame& frame, const GemmGrid::Task& task) const;
  bool streams_input() const { return streams_input_; }
  /// Has a widely dilated window multiply each tap only by the pixels that are not padding.
  void leave_out_padding(Planner& planner, Index max_rows);

 private:
  struct TapByTap {
    Workspace pixels;
    Workspace terms;
  };

  void add_outer_taps(const Frame& frame, Product product, Index columns, int thread) const;

  ConvPlan conv_;
  Workspace tables_;
  std::vector<float> zeros_;
  std::optional<TapByTap> tap_by_tap_;
  bool streams_input_;
};

struct ChannelRange {
  Index first;
  Index count;
};

/// Whether the groups are so narrow that they run best as a depthwise convolution does.
bool has_narrow_groups(const ConvPlan& conv);

/// Computes one line of a depthwise convolution, or of one with narrow groups, epilogue included,
/// from wherever `input_line` says.
void compute_depthwise_line(const Frame& frame, const ConvPlan& conv, Index line,
                            ChannelRange channels, FunctionRef<const float*(Index line)> input_line,
                            float* out, Index out_stride);

/// Whether Winograd's algorithm applies to the window, at any shape.
bool may_use_winograd(const Processor& target, const ir::Conv& conv);
/// A variant of the layout that suits Winograd's algorithm, and direct convolution still.
PanelLayout for_winograd(PanelLayout layout);
/// Whether Winograd's algorithm applies and is likely to be the faster.
bool suits_winograd(const ConvPlan& conv);

/// For the types of `has_typed_product`.
PlanFunction lower_typed_conv(Lowering& lowering);

void plan_direct(Planner& planner, ConvPlan conv, const Matrix& out);
void plan_depthwise(Planner& planner, ConvPlan conv, const Matrix& out);
void plan_winograd(Planner& planner, ConvPlan conv, const Matrix& out);

}  // namespace offramp::cpu
