#include "toolkits/gpu/shader/gemm.hpp"

#include <bit>

#include "tensor/dtype.hpp"

namespace offramp::shader {
namespace {

using Axes = Factor::Axes;

/// The same positions over as few axes as the strides allow.
Axes coalesced(const Axes& axes) {
  Axes merged;
  for (const Factor::Axis& axis : axes) {
    if (axis.size == 1) {
      continue;
    }
    if (!merged.empty() && merged.back().stride == axis.size * axis.stride) {
      merged.back() = {merged.back().size * axis.size, axis.stride};
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

Axes axes_of(const View& view, int first, int end) {
  Axes axes;
  for (int axis = first; axis < end; ++axis) {
    axes.push_back({view.shape[axis], view.strides[axis]});
  }
  return coalesced(axes);
}

View with_batch(const View& view, const Shape& result) {
  Shape shape(result.begin(), result.end() - 2);
  shape.insert(shape.end(), view.shape.end() - 2, view.shape.end());
  return view.broadcast_to(shape);
}

/// The rows of a convolution's left factor are its windows.
void add_windows(Factor& x, const gpu::Convolution& convolution) {
  const View& input = convolution.x;
  const gpu::Window& window = convolution.window;
  x.lines = {{input.shape[0], input.strides[0]}};
  for (int axis = 0; axis < window.rank(); ++axis) {
    const std::int64_t size = convolution.result.view.shape[axis + 2];
    const std::int64_t stride = input.strides[axis + 2];
    const Factor::Bound bound{axis + 1,
                              axis,
                              window.strides[axis],
                              window.dilations[axis],
                              window.pads_before[axis],
                              input.shape[axis + 2]};
    x.lines.push_back({size, stride * bound.step});
    x.depth.push_back({window.kernel[axis], stride * bound.dilation});
    x.origin -= bound.pad * stride;
    const std::int64_t last =
        ((size - 1) * bound.step) + ((window.kernel[axis] - 1) * bound.dilation);
    if (bound.pad > 0 || last - bound.pad >= bound.extent) {
      x.bounds.push_back(bound);
    }
  }
  x.depth.push_back({input.shape[1] / convolution.groups, input.strides[1]});
  if (x.bounds.empty()) {
    x.lines = coalesced(x.lines);
    x.depth = coalesced(x.depth);
  }
}

}  // namespace

std::optional<gpu::Access> memory_of(const View& view) {
  gpu::Kernel kernel;
  kernel.load(view, kernel.parallel_axes(view.shape, row_major(view.rank())));
  return kernel.needs_wide_indices() ? std::nullopt : std::optional(kernel.accesses().front());
}

int Factor::vector_width() const {
  if (depth.empty() || depth.back().stride != 1) {
    return 1;
  }
  const std::int64_t size = element_size(memory.dtype);
  std::int64_t steps =
      (gpu::vector_bytes / size) | (memory.location.offset / size) | origin | depth.back().size;
  for (const Axes* axes : {&batch, &lines, &depth}) {
    for (const Axis& axis : *axes) {
      steps |= &axis == &depth.back() || axis.size == 1 ? 0 : axis.stride;
    }
  }
  return 1 << std::countr_zero(static_cast<std::uint64_t>(steps));
}

bool Factor::runs_along_lines() const {
  return !lines.empty() && !depth.empty() &&
         std::abs(lines.back().stride) < std::abs(depth.back().stride);
}

std::optional<Gemm> Gemm::of(const gpu::GemmProblem& product) {
  const Shape& shape = product.result.view.shape;
  const int rank = static_cast<int>(shape.size());
  const View a = with_batch(product.a, shape);
  const View b = with_batch(product.b, shape);
  const auto left = memory_of(product.a);
  const auto right = memory_of(product.b);
  if (!left || !right) {
    return std::nullopt;
  }
  // With one matrix on the right, the whole batch is more rows.
  const bool is_one_matrix = product.b.size() == b.shape[rank - 2] * b.shape[rank - 1];
  const int batch_rank = is_one_matrix ? 0 : rank - 2;
  const std::int64_t batches = element_count(std::span(shape).first(batch_rank));
  const std::int64_t columns = shape.back();
  const std::int64_t rows = element_count(shape) / batches / columns;
  return Gemm{
      .a = {*left, axes_of(a, 0, batch_rank), axes_of(a, batch_rank, rank - 1),
            axes_of(a, rank - 1, rank)},
      .b = {*right, axes_of(b, 0, batch_rank), axes_of(b, rank - 1, rank),
            axes_of(b, rank - 2, rank - 1)},
      .batches = batches,
      .rows = rows,
      .columns = columns,
      .depth = a.shape.back(),
      .batch_step = rows * columns,
      .row_step = columns,
      .epilogue = epilogue_kernel(product.result, row_major(rank), gpu::arithmetic_type(a.dtype))};
}

std::optional<Gemm> Gemm::of(const gpu::Convolution& convolution) {
  const auto& [x, weights, result, window, groups, transposed] = convolution;
  const auto left = memory_of(x);
  const auto right = memory_of(weights);
  if (!left || !right) {
    return std::nullopt;
  }
  const AxisOrder order = channels_last(x.rank());
  const std::int64_t channels = weights.shape[0];
  const std::int64_t columns = channels / groups;
  Gemm gemm{.a = {*left, coalesced({{groups, weights.shape[1] * x.strides[1]}}), {}, {}},
            .b = {*right, coalesced({{groups, columns * weights.strides[0]}}),
                  coalesced({{columns, weights.strides[0]}}),
                  axes_of(weights.transposed(order), 1, x.rank())},
            .batches = groups,
            .rows = result.view.size() / channels,
            .columns = columns,
            .depth = weights.size() / channels,
            .batch_step = columns,
            .row_step = channels,
            .epilogue = epilogue_kernel(result, order, gpu::arithmetic_type(x.dtype))};
  add_windows(gemm.a, convolution);
  return gemm;
}

std::optional<Gemm> Gemm::of_shares(const gpu::Convolution& convolution, const View& shares) {
  const auto& [x, weights, result, window, groups, transposed] = convolution;
  const auto left = memory_of(x);
  const auto right = memory_of(weights);
  if (!left || !right) {
    return std::nullopt;
  }
  const int rank = x.rank();
  const std::int64_t depth = x.shape[1] / groups;
  const std::int64_t columns = weights.size() / x.shape[1];
  return Gemm{.a = {*left, coalesced({{groups, depth * x.strides[1]}}),
                    axes_of(x.transposed(channels_last(rank)), 0, rank - 1),
                    coalesced({{depth, x.strides[1]}})},
              .b = {*right, coalesced({{groups, depth * weights.strides[0]}}),
                    axes_of(weights.transposed(channels_last(rank)), 1, rank),
                    coalesced({{depth, weights.strides[0]}})},
              .batches = groups,
              .rows = x.size() / x.shape[1],
              .columns = columns,
              .depth = depth,
              .batch_step = columns,
              .row_step = groups * columns,
              .epilogue = epilogue_kernel(gpu::Result::of(shares), row_major(shares.rank()))};
}

double Gemm::flops() const {
  return 2 * static_cast<double>(batches * rows * columns) * static_cast<double>(depth);
}

}  // namespace offramp::shader
