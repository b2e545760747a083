#include "backends/halide/lowering/lower.hpp"

#include <algorithm>

#include "ir/ops/conv.hpp"
#include "ir/ops/detection.hpp"
#include "ir/ops/fourier.hpp"
#include "ir/ops/kv_cache.hpp"
#include "ir/ops/matmul.hpp"
#include "ir/ops/recurrent.hpp"
#include "ir/ops/rotary.hpp"
#include "ir/ops/sampling.hpp"
#include "ir/ops/scatter.hpp"
#include "ir/ops/search.hpp"
#include "support/fail.hpp"
#include "support/ranges.hpp"
#include "toolkits/gpu/lower/window.hpp"

// Convolutions and products are written so that their innermost axis is a *panel*: a few vectors of
// output channels, whose weights lie together.

namespace offramp::halide {
namespace {

using gpu::AxisRole;
using gpu::Index;
using gpu::Kernel;
using gpu::Result;
using gpu::Scalar;
using gpu::Site;
using gpu::View;

constexpr std::size_t block_alignment = 64;
/// Weights up to this many stay in a second-level cache while the rows of an image go by.
constexpr std::int64_t few_weights = 65536;

/// Divides `channels`.
std::int64_t panel_width(std::int64_t channels, const Machine& machine) {
  const std::int64_t vector = machine.is_gpu ? 16 : machine.vector;
  const std::int64_t widest = vector * (machine.registers >= 32 ? 3 : 2);
  for (std::int64_t width = widest; width > 0; width -= vector) {
    if (channels % width == 0) {
      return width;
    }
  }
  return channels;
}

/// Turns `axis` into the panels, and adds a last axis for the place in one.
void split_into_panels(Result& result, int axis, std::int64_t width) {
  const Shape shape = result.view.shape;
  for (View* view : views_of(nullptr, &result)) {
    *view = view->broadcast_to(shape);
    view->shape.push_back(width);
    view->strides.push_back(view->strides[axis]);
    view->shape[axis] /= width;
    view->strides[axis] *= width;
  }
}

/// An axis that is summed over.
Scalar depth_axis(Kernel& kernel, std::int64_t extent, Index& summed) {
  return extent == 1 ? kernel.literal(0)
                     : summed.emplace_back(kernel.axis(extent, AxisRole::Serial));
}

/// A copy of the input with its padding, so that the sums need no conditions.
View padded(Site& site, const View& x, const gpu::Window& window) {
  const auto is_zero = [](std::int64_t pad) { return pad == 0; };
  if (std::ranges::all_of(window.pads_before, is_zero) &&
      std::ranges::all_of(window.pads_after, is_zero)) {
    return x;
  }
  Shape shape = x.shape;
  for (int axis = 0; axis < window.rank(); ++axis) {
    shape[axis + 2] += window.pads_before[axis] + window.pads_after[axis];
  }
  View copy = site.temporary(x.dtype, shape, x.order());
  Kernel kernel;
  const Index index = kernel.parallel_axes(shape, x.order());
  Index source = index;
  Scalar inside;
  for (int axis = 2; axis < x.rank(); ++axis) {
    source[axis] = index[axis] - kernel.size(window.pads_before[axis - 2]);
    inside = inside & kernel.within(source[axis], x.shape[axis]);
  }
  kernel.store(copy, index, kernel.load(x, source, inside));
  site.target().launch("pad", std::move(kernel));
  return copy;
}

/// The input has no padding, and the weights are [panels, width, channels, taps...].
Kernel panel_convolution(gpu::Convolution it) {
  const auto& [x, weights, result, window, groups, transposed] = it;
  const int rank = x.rank();
  split_into_panels(it.result, 1, weights.shape[1]);
  AxisOrder order = row_major(rank + 1);
  // The panels come outermost, or else just outside the last axis of the image.
  if (weights.size() > few_weights) {
    std::swap(order[0], order[1]);
  } else {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end() - 2);
  }
  Kernel kernel;
  const Index index = kernel.parallel_axes(result.view.shape, order);
  Index summed;
  Index in_x = {index[0], {}};
  Index in_weights = {index[1], index[rank], {}};
  for (int axis = 0; axis < window.rank(); ++axis) {
    in_weights.push_back(depth_axis(kernel, window.kernel[axis], summed));
    in_x.push_back((index[axis + 2] * kernel.literal(window.strides[axis])) +
                   (in_weights.back() * kernel.literal(window.dilations[axis])));
  }
  in_x[1] = in_weights[2] = depth_axis(kernel, weights.shape[2], summed);
  if (groups > 1) {
    in_x[1] = in_x[1] + (kernel.quotient(index[1], weights.shape[0] / groups) *
                         kernel.size(weights.shape[2]));
  }
  const Scalar sample = kernel.load(x, in_x);
  result.write(
      kernel, index,
      kernel.reduce(ir::ReduceKind::Sum, sample * kernel.load(weights, in_weights), summed));
  return kernel;
}

/// `b` is [..., depth, panels, width].
Kernel panel_product(const View& a, const View& b, Result result) {
  const int rank = result.view.rank();
  split_into_panels(result, rank - 1, b.shape.back());
  AxisOrder order = row_major(rank + 1);
  std::swap(order[rank - 2], order[rank - 1]);
  Kernel kernel;
  const Index index = kernel.parallel_axes(result.view.shape, order);
  Index summed;
  Index in_a(index.begin(), index.end() - 1);
  Index in_b = index;
  in_a[rank - 1] = in_b[rank - 2] = depth_axis(kernel, a.shape.back(), summed);
  const Scalar left = kernel.load(a, in_a);
  result.write(kernel, index,
               kernel.reduce(ir::ReduceKind::Sum, left * kernel.load(b, in_b), summed));
  return kernel;
}

class PlanBuilder final : public gpu::PlanBuilder {
 public:
  PlanBuilder(const gpu::FusedGraph& partition, gpu::Constants& constants, const Machine& machine,
              const ScheduleOverrides& overrides)
      : gpu::PlanBuilder(partition, constants), machine_(machine), overrides_(&overrides) {}

 private:
  static PlanBuilder& of(Site& site) { return static_cast<PlanBuilder&>(site.target()); }

  /// The constant second input, reshaped and packed.
  View panels(Site& site, const Shape& shape, const AxisOrder& order) {
    const ir::ValueId value = site.node().inputs[1];
    return derived_constant(fmt::format("panels {} of {}", bracketed(shape), index(value)), shape,
                            order, site.input_dtype(1), [&] {
                              return site.graph().constant(value)->contiguous().reshaped(shape);
                            });
  }

  static void lower_conv(Site& site) {
    if (is_depthwise(site) || !site.is_constant(1) || element_count(site.input_shape(0)) == 0) {
      gpu::lower_conv(site);
      return;
    }
    const auto& op = site.op<ir::Conv>();
    Shape shape = site.input_shape(1);
    const std::int64_t width = panel_width(shape[0] / op.groups, of(site).machine_);
    shape[0] /= width;
    shape.insert(shape.begin() + 1, width);
    AxisOrder order = row_major(static_cast<int>(shape.size()));
    std::rotate(order.begin() + 1, order.begin() + 3, order.end());
    std::swap(order[order.size() - 2], order.back());
    View x = padded(site, site.input(0), gpu::Window::of(op.window, site.bindings()));
    const auto it = gpu::Convolution::of(site, std::move(x), of(site).panels(site, shape, order));
    site.target().launch(it.name(it.window.kernel), panel_convolution(it));
  }

  static void lower_matmul(Site& site) {
    Shape shape = site.input_shape(1);
    const int rank = static_cast<int>(shape.size());
    const View a = site.input(0);
    View b;
    if (site.is_constant(1)) {
      const std::int64_t width = panel_width(shape.back(), of(site).machine_);
      shape.back() /= width;
      shape.push_back(width);
      AxisOrder order = row_major(rank + 1);
      std::swap(order[rank - 2], order[rank - 1]);
      b = of(site).panels(site, shape, order);
    } else {
      b = site.input(1);
      b = b.strides.back() == 1 ? b : site.copied(b, row_major(rank), b.dtype);
      b.shape.insert(b.shape.end() - 1, 1);
      b.strides.insert(b.strides.end() - 1, 0);
    }
    site.target().launch("matmul", panel_product(a, b, site.result(order_for_readers(site))));
  }

  std::variant<gpu::Lowering, std::string> lowering_of(const ir::Node& node) const override {
    return gpu::find_lowering(partition().graph, node,
                              {{ir::Conv::name, lower_conv}, {ir::MatMul::name, lower_matmul}});
  }

  std::vector<gpu::Route> loop_routes(const std::string& /*name*/, Kernel kernel) const override {
    if (kernel.needs_wide_indices()) {
      fail<device::CompileError>("its pipelines index fewer than 2^30 elements");
    }
    const Schedule schedule = overrides_->apply(default_schedule(kernel, machine_), sources());
    return {{to_string(schedule), [=] { return ScheduledKernel{kernel, schedule}; }}};
  }

  Machine machine_;
  const ScheduleOverrides* overrides_;
};

}  // namespace

std::optional<std::string> refusal(const ir::Graph& graph, const ir::Node& node) {
  constexpr std::array unscheduled = {
      ir::CacheWrite::name,   ir::CachedAttention::name, ir::Rotary::name,
      ir::ArgTop::name,       ir::ScatterElements::name, ir::ScatterNd::name,
      ir::GridSample::name,   ir::RoiPool::name,         ir::Fourier::name,
      ir::CountNonZero::name, ir::ListNonZero::name,     ir::KeptBoxes::name,
      ir::Recurrent::name};
  if (contains(unscheduled, node.op.name())) {
    return fmt::format("it has no pipeline for {}", node.op.name());
  }
  const auto found = gpu::find_lowering(graph, node);
  const auto* reason = std::get_if<std::string>(&found);
  return reason != nullptr && !node.op.is<ir::Attention>() ? std::optional(*reason) : std::nullopt;
}

gpu::Plan lower(const gpu::FusedGraph& partition, const Bindings& bindings,
                gpu::Constants& constants, const Machine& machine,
                const ScheduleOverrides& overrides) {
  return PlanBuilder(partition, constants, machine, overrides).build(bindings, block_alignment);
}

}  // namespace offramp::halide
