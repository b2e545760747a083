#include <cmath>

#include "ir/ops/elementwise.hpp"
#include "ir/ops/pad.hpp"
#include "ir/ops/quantize.hpp"
#include "support/checked.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/gpu/lower/lower.hpp"

namespace offramp::gpu {
namespace {

using ir::BinaryKind;

ir::ScalarExpr formula_of(const Site& site) {
  if (const auto* elementwise = site.node().op.as<ir::Elementwise>()) {
    return elementwise->expr;
  }
  std::vector<DType> dtypes(site.node().inputs.size());
  for (int i = 0; i < dtypes.size(); ++i) {
    dtypes[i] = site.input_dtype(i);
  }
  return ir::scalar_expr_of(site.node().op, dtypes).value();
}

Scalar clamp(Scalar x, Scalar low, Scalar high) {
  return x.kernel->binary(BinaryKind::Min, x.kernel->binary(BinaryKind::Max, x, low), high);
}

/// The input position that position `at` of a padded axis shows.
Scalar padded_position(ir::PadMode mode, Scalar at, std::int64_t before, std::int64_t extent) {
  Kernel& kernel = *at.kernel;
  const auto repeated = [&](std::int64_t period) {
    return period == 0
               ? kernel.literal(0)
               : kernel.remainder(at + kernel.size(round_up(before, period) - before), period);
  };
  switch (mode) {
    case ir::PadMode::Edge:
      return clamp(at - kernel.size(before), kernel.literal(0), kernel.size(extent - 1));
    case ir::PadMode::Wrap: return repeated(extent);
    case ir::PadMode::Reflect: {
      const std::int64_t period = 2 * (extent - 1);
      const Scalar phase = repeated(period);
      return kernel.select(phase < kernel.size(extent), phase, kernel.size(period) - phase);
    }
    default: return at - kernel.size(before);
  }
}

/// One element of a Quantize or Dequantize, with the scale and zero point that belong to it.
class Quantized {
 public:
  Quantized(Site& site, int axis, std::int64_t block_size) : site_(&site) {
    const View data = site.input(0);
    const View scales = site.input(1);
    const std::optional<View> zeros = site.optional_input(2);
    result_ = site.result(data.order());
    index_ = kernel.parallel_axes(data.shape, data.order());
    Index parameter = index_;
    if (scales.rank() > 0 && block_size > 0) {
      parameter[axis] = kernel.quotient(index_[axis], block_size);
    } else if (scales.rank() == 1 && data.rank() > 0) {
      parameter = {index_[axis]};
    }
    value = kernel.load(data, index_);
    scale = kernel.load(scales, parameter);
    zero_point = zeros ? kernel.load(*zeros, parameter) : kernel.constant(0, DType::Int32);
  }

  void finish(const char* name, Scalar result) {
    result_.write(kernel, index_, result);
    site_->target().launch(name, std::move(kernel));
  }

  Kernel kernel;
  Scalar value;
  Scalar scale;
  Scalar zero_point;

 private:
  Site* site_;
  Result result_;
  Index index_;
};

}  // namespace

void lower_elementwise(Site& site) {
  Formula formula{formula_of(site), {}, site.output_shape()};
  for (int i = 0; i < site.node().inputs.size(); ++i) {
    formula.inputs.push_back(site.input(i));
  }
  const bool is_port = site.graph().is_output(site.node().output());
  const Result result =
      site.result(is_port ? row_major(static_cast<int>(formula.shape.size())) : formula.order());
  site.target().launch("elementwise", elementwise_kernel(std::move(formula), result.view));
}

void lower_iota(Site& site) {
  const Result result = site.result({0});
  Kernel kernel;
  const Index index = kernel.parallel_axes(result.view.shape, {0});
  result.write(kernel, index, index[0]);
  site.target().launch("iota", std::move(kernel));
}

void lower_pad(Site& site) {
  const auto& op = site.op<ir::Pad>();
  const View data = site.input(0);
  Kernel kernel;
  const Scalar fill =
      site.has_input(1) ? kernel.load(site.input(1), {}) : kernel.constant(0, data.dtype);
  const Result result = site.result(data.order());
  const Index index = kernel.parallel_axes(result.view.shape, data.order());
  Index source = index;
  Scalar inside;
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (result.view.shape[axis] != data.shape[axis]) {
      source[axis] =
          padded_position(op.mode, index[axis], site.bindings()(op.before[axis]), data.shape[axis]);
      if (op.mode == ir::PadMode::Constant) {
        inside = inside & kernel.within(source[axis], data.shape[axis]);
      }
    }
  }
  result.write(kernel, index, kernel.select(inside, kernel.load(data, source, inside), fill));
  site.target().launch("pad", std::move(kernel));
}

void lower_quantize(Site& site) {
  const auto& op = site.op<ir::Quantize>();
  Quantized it(site, op.axis, op.block_size);
  Kernel& kernel = it.kernel;
  constexpr DType real = DType::Float32;
  Scalar ratio = kernel.cast(it.value, real) / kernel.cast(it.scale, real);
  if (it.scale.dtype() == real) {
    ratio = kernel.cast(ratio, site.input_dtype(1));  // Ties depend on the scale's precision.
  }
  const Scalar level = kernel.unary(ir::UnaryKind::Round, ratio) + kernel.cast(it.zero_point, real);
  const double levels = std::ldexp(1, bit_width(op.to));
  const double lowest = is_signed_integer(op.to) ? -levels / 2 : 0;
  it.finish("quantize", clamp(level, kernel.constant(lowest, real),
                              kernel.constant(lowest + levels - 1, real)));
}

void lower_dequantize(Site& site) {
  const auto& op = site.op<ir::Dequantize>();
  Quantized it(site, op.axis, op.block_size);
  const auto real = [&](Scalar x) { return it.kernel.cast(x, arithmetic_type(op.to)); };
  it.finish("dequantize", (real(it.value) - real(it.zero_point)) * real(it.scale));
}

}  // namespace offramp::gpu
