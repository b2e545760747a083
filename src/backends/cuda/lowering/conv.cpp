#include <algorithm>

#include "backends/cuda/lowering/byte_input.hpp"
#include "ir/ops/conv.hpp"
#include "support/checked.hpp"
#include "support/format.hpp"
#include "tensor/storage.hpp"
#include "toolkits/gpu/lower/lower.hpp"

namespace offramp::cuda {
namespace {

using gpu::Convolution;
using gpu::Site;
using gpu::Window;

/// Tensor cores read the channels of 16-bit images in vectors of this many.
constexpr std::int64_t channel_vector = 8;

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
  return conv != nullptr && conv->groups == 1 && shape.size() == 4 && shape[1] < channel_vector &&
         shape[2] * shape[3] > 1 && dtype != DType::Float32 && site.is_constant(1);
}

/// [O, C, rows, columns] as [O, columns * C and zeros, rows, 1].
Tensor unfolded_weights(const Tensor& weights, const Shape& shape) {
  Tensor unfolded(weights.dtype(), shape);
  const Strides& strides = unfolded.strides();
  copy_elements(
      weights, strided_view(unfolded, 0, weights.shape(),
                            {strides[0], strides[1], strides[2], strides[1] * weights.shape()[1]}));
  return unfolded;
}

/// The same convolution with the window's columns turned into channels.
Convolution unfolded(Site& site, DType dtype) {
  PlanBuilder& builder = PlanBuilder::of(site);
  const View x = site.input(0);
  const ir::ValueId weights_id = site.node().inputs[1];
  const Tensor& weights = *site.graph().constant(weights_id);
  const Window window = Window::of(site.op<ir::Conv>().window, site.bindings());
  const std::int64_t channels = round_up(x.shape[1] * window.kernel[1], channel_vector);

  const View columns = site.temporary(
      dtype, {x.shape[0], channels, x.shape[2], site.output_shape()[3]}, channels_last(4));
  builder.launch("unfold columns", unfold_columns_kernel(x, window, columns));
  const Shape shape = {weights.shape()[0], channels, window.kernel[0], 1};
  Convolution convolution =
      Convolution::of(site, columns,
                      builder.derived_constant(fmt::format("unfolded {}", index(weights_id)), shape,
                                               channels_last(4), dtype,
                                               [&] { return unfolded_weights(weights, shape); }));
  Window& rest = convolution.window;
  rest.kernel[1] = rest.strides[1] = rest.dilations[1] = 1;
  rest.pads_before[1] = rest.pads_after[1] = 0;
  return convolution;
}

Convolution packed(Site& site, DType dtype, const std::optional<ByteInput>& bytes) {
  const AxisOrder order = channels_last(static_cast<int>(site.output_shape().size()));
  View x = bytes ? bytes->real() : site.input(0, order, dtype);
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
  routes.add(BlasCall{dtype, tf32, 1, rows, columns, depth, Matrices{it.x.location, true, depth},
                      Matrices{it.weights.location, false, depth}});
  if (constant_weights) {
    routes.add(Gemm::of({dtype, {rows, depth}, {depth, 1}, it.x.location},
                        {dtype, {depth, columns}, {1, depth}, it.weights.location}, it.result,
                        channels_last(it.x.rank())));
  }
}

}  // namespace

void lower_conv(Site& site) {
  const Settings& settings = PlanBuilder::of(site).settings();
  const DType dtype = settings.factor_type(site.node(), site.input_dtype(1));
  if (!is_accelerated(dtype) || is_depthwise(site) || element_count(site.input_shape(0)) == 0) {
    gpu::lower_conv(site);
    return;
  }
  const Shape weights_shape = site.input_shape(1);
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
  if (is_pointwise(it)) {
    add_pointwise_routes(routes, it, tf32, site.is_constant(1));
  } else if (site.is_constant(1)) {
    routes.add(Gemm::of(it));
  }
  if (const std::optional<Window> window = dnn_window(it)) {
    routes.add(DnnCall{tf32, it.transposed, *window, it.x, it.weights});
  }
  if (bytes) {
    bytes->add_routes(routes, it, is_pointwise(it));
  }
  routes.finish(name, direct_kernel(it));
}

}  // namespace offramp::cuda
