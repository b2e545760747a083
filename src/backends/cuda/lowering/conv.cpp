#include <algorithm>

#include "backends/cuda/lowering/byte_input.hpp"
#include "backends/cuda/lowering/pad_channels.hpp"
#include "ir/ops/conv.hpp"
#include "support/checked.hpp"
#include "support/format.hpp"
#include "tensor/dtype.hpp"
#include "tensor/storage.hpp"
#include "toolkits/gpu/lower/lower.hpp"

namespace offramp::cuda {
namespace {

using gpu::Convolution;
using gpu::Site;
using gpu::Window;

bool all_equal(const Shape& values, std::int64_t expected) {
  return std::ranges::count(values, expected) == std::ssize(values);
}

bool is_pointwise(const Convolution& it) {
  const Window& window = it.window;
  return !it.transposed && it.groups == 1 && all_equal(window.kernel, 1) &&
         all_equal(window.strides, 1) && all_equal(window.pads_before, 0) &&
         all_equal(window.pads_after, 0);
}

/// Whether the input has too few channels for tensor cores, as a colour image has.
bool needs_unfolding(const Site& site, DType dtype) {
  const auto* conv = gpu::anchor_of(site.node()).as<ir::Conv>();
  const Shape shape = site.input_shape(0);
  return conv != nullptr && conv->groups == 1 && shape[1] < channel_vector &&
         element_count(shape) > shape[0] * shape[1] && bit_width(dtype) == 16 &&
         site.is_constant(1);
}

/// [O, C, ..., columns] as [O, columns * C and zeros, ..., 1].
Tensor unfolded_weights(const Tensor& weights, const Shape& shape) {
  Tensor unfolded(weights.dtype(), shape);
  Strides strides = unfolded.strides();
  strides.back() = strides[1] * weights.shape()[1];
  copy_elements(weights, strided_view(unfolded, 0, weights.shape(), strides));
  return unfolded;
}

/// The same convolution with the window's columns turned into channels.
Convolution unfolded(Site& site, DType dtype) {
  PlanBuilder& builder = PlanBuilder::of(site);
  const View x = site.input(0);
  const AxisOrder order = channels_last(x.rank());
  const ir::ValueId weights_id = site.node().inputs[1];
  const Tensor& weights = *site.graph().constant(weights_id);
  const Window window = Window::of(site.op<ir::Conv>().window, site.bindings());
  const auto with_columns = [&](Shape shape, std::int64_t columns) {
    shape[1] = round_up(x.shape[1] * window.kernel.back(), channel_vector);
    shape.back() = columns;
    return shape;
  };

  const View columns =
      site.temporary(dtype, with_columns(x.shape, site.output_shape().back()), order);
  builder.launch("unfold columns", unfold_columns_kernel(x, window, columns));
  const Shape shape = with_columns(weights.shape(), 1);
  Convolution convolution = Convolution::of(
      site, columns,
      builder.derived_constant(fmt::format("unfolded {}", index(weights_id)), shape, order, dtype,
                               [&] { return unfolded_weights(weights, shape); }));
  Window& rest = convolution.window;
  rest.kernel.back() = rest.strides.back() = rest.dilations.back() = 1;
  rest.pads_before.back() = rest.pads_after.back() = 0;
  return convolution;
}

/// The elements from one pixel to the next, if channels lie in aligned vectors and pixels are
/// evenly spaced, as they also are in a part of a Concat.
std::optional<std::int64_t> pixel_stride(const View& x) {
  const View pixels = x.transposed(channels_last(x.rank()));
  const std::int64_t channels = x.shape[1];
  if (x.is_dense(channels_last(x.rank()))) {
    return gpu::is_aligned(x) ? std::optional(channels) : std::nullopt;
  }
  const auto strides =
      reshape_strides(pixels.shape, pixels.strides, {x.size() / channels, channels});
  const bool is_even = strides && (*strides)[1] == 1 && (*strides)[0] > channels &&
                       ((*strides)[0] | channels) % channel_vector == 0 && gpu::is_aligned(x);
  return is_even ? std::optional((*strides)[0]) : std::nullopt;
}

Convolution packed(Site& site, DType dtype, const std::optional<ByteInput>& bytes) {
  const AxisOrder order = channels_last(static_cast<int>(site.output_shape().size()));
  View x = bytes ? bytes->real() : site.input(0);
  if (x.dtype != dtype || !pixel_stride(x)) {
    x = site.input(0, order, dtype);
  }
  View weights = site.input(1, order, dtype);
  return Convolution::of(site, std::move(x), std::move(weights));
}

/// Gives a 1-D convolution a first spatial axis of size 1.
void make_planar(Convolution& it) {
  const Shape shape = it.result.view.shape;
  std::vector<View*> views = {&it.x, &it.weights, &it.result.view};
  for (View& operand : it.result.operands) {
    const Shape own = operand.shape;
    operand.shape.insert(operand.shape.begin(), shape.size() - own.size(), 1);
    operand.strides.insert(operand.strides.begin(), shape.size() - own.size(), 0);
    views.push_back(&operand);
  }
  for (View* view : views) {
    view->shape.insert(view->shape.begin() + 2, 1);
    view->strides.insert(view->strides.begin() + 2, view->strides[0]);
  }
  Window& window = it.window;
  for (Shape* ones : {&window.kernel, &window.strides, &window.dilations}) {
    ones->insert(ones->begin(), 1);
  }
  for (Shape* zeros : {&window.pads_before, &window.pads_after}) {
    zeros->insert(zeros->begin(), 0);
  }
}

/// The window as cuDNN takes it, if it does.
std::optional<Window> dnn_window(const Convolution& it) {
  Window window = it.window;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const std::int64_t before = window.pads_before[axis];
    // Output padding needs no padding of its own: the output's size says as much.
    const std::int64_t extra = before - window.pads_after[axis];
    if (it.transposed && extra > 0 && extra < window.strides[axis]) {
      window.pads_after[axis] = before;
    }
    if (before < 0 || window.pads_after[axis] < 0) {
      return std::nullopt;
    }
  }
  return window.rank() <= 3 ? std::optional(std::move(window)) : std::nullopt;
}

void add_pointwise_routes(Routes& routes, const Convolution& it, bool tf32, bool constant_weights) {
  const DType dtype = it.x.dtype;
  const std::int64_t depth = it.x.shape[1];
  const std::int64_t rows = it.x.size() / depth;
  const std::int64_t columns = it.weights.shape[0];
  const std::int64_t stride = pixel_stride(it.x).value();
  routes.add(BlasCall{dtype, tf32, 1, rows, columns, depth, Matrices{it.x.location, true, stride},
                      Matrices{it.weights.location, false, depth}});
  if (constant_weights) {
    routes.add(Gemm::of({dtype, {rows, depth}, {stride, 1}, it.x.location},
                        {dtype, {depth, columns}, {1, depth}, it.weights.location}, it.result,
                        channels_last(it.x.rank())));
  }
}

/// A transposed convolution as a product, and sums of what that gives.
void add_share_routes(Site& site, Routes& routes, const Convolution& it) {
  const Shape all = shares_shape(it);
  const DType dtype = it.x.dtype;
  const std::int64_t depth = it.x.shape[1];
  const std::int64_t rows = it.x.size() / depth;
  const std::int64_t columns = it.weights.size() / depth;
  if (it.groups != 1 || dtype == DType::Float32 || depth % channel_vector != 0 ||
      element_count(all) > gpu::most_shares) {
    return;
  }
  const View weights = weights_for_shares(site, dtype);
  const View shares = site.temporary(DType::Float32, all, row_major(static_cast<int>(all.size())));
  routes.add(
      Gemm::of({dtype, {rows, depth}, {pixel_stride(it.x).value(), 1}, it.x.location},
               {dtype, {depth, columns}, {1, depth}, weights.location},
               gpu::Result::of({shares.dtype, {rows, columns}, {columns, 1}, shares.location}),
               {0, 1}),
      PlanBuilder::of(site).deferred_call([=] { return sum_of_shares_kernel(it, shares); }));
}

/// cuDNN reads only dense images.
void add_dnn_routes(Site& site, Routes& routes, DnnCall call) {
  const AxisOrder order = channels_last(call.x.rank());
  std::function<Call()> copy;
  if (const View given = call.x; !given.is_dense(order)) {
    call.x = site.temporary(given.dtype, given.shape, order);
    copy = PlanBuilder::of(site).deferred_call(
        [given, to = call.x] { return gpu::copy_kernel(given, to); });
  }
  routes.add(call, copy);
}

}  // namespace

void lower_conv(Site& site) {
  const Settings& settings = PlanBuilder::of(site).settings();
  const DType dtype = settings.factor_type(site.node(), site.input_dtype(1));
  const Shape weights_shape = site.input_shape(1);
  const bool is_plain_filter = is_float(dtype) && gpu::anchor_of(site.node()).is<ir::Conv>() &&
                               filters_one_channel(weights_shape);
  if (!is_accelerated(dtype) || is_depthwise(site) || is_plain_filter ||
      element_count(site.input_shape(0)) == 0) {
    gpu::lower_conv(site);
    return;
  }
  const std::optional<ByteInput> bytes = ByteInput::of(site, channels_last(4), dtype);
  Convolution it =
      needs_unfolding(site, dtype) ? unfolded(site, dtype) : packed(site, dtype, bytes);
  const std::string name = it.name(Shape(weights_shape.begin() + 2, weights_shape.end()));
  if (it.window.rank() == 1) {
    make_planar(it);
  }
  const bool tf32 = settings.allows_tf32(site.node());
  Routes routes(site, it.result, channels_last(it.x.rank()), dtype,
                it.weights.size() / it.result.view.shape[1]);
  if (dtype == DType::Int32) {
    routes.add(IntegerGemm::of(it, pixel_stride(it.x).value()));
  } else if (is_pointwise(it)) {
    add_pointwise_routes(routes, it, tf32, site.is_constant(1));
  } else if (site.is_constant(1) && it.transposed) {
    add_share_routes(site, routes, it);
  } else if (site.is_constant(1)) {
    routes.add(Gemm::of(it, pixel_stride(it.x).value()));
    routes.slide_window();
  }
  if (const std::optional<Window> window = dnn_window(it); window && is_float(dtype)) {
    add_dnn_routes(site, routes, {tf32, it.transposed, *window, it.x, it.weights});
  }
  if (bytes) {
    bytes->add_routes(routes, it, is_pointwise(it));
  }
  std::move(routes).finish(name, [it = std::move(it)] { return direct_kernel(it); });
}

}  // namespace offramp::cuda
