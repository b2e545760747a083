#include "backends/cuda/lowering/byte_input.hpp"

#include <algorithm>
#include <numeric>

#include "support/format.hpp"
#include "tensor/storage.hpp"

// To the tiled kernel two bytes are one 16-bit element, so it sees every depth halved.

namespace offramp::cuda {
namespace {

using Expr = ir::ScalarExpr;

/// The bytes that the kernel copies at once.
constexpr std::int64_t chunk_bytes = 16;
constexpr DType pair_stand_in = DType::Float16;

}  // namespace

std::optional<ByteInput> ByteInput::of(gpu::Site& site, const AxisOrder& order, DType real_type) {
  const auto* fused = site.node().op.as<gpu::Fused>();
  return fused != nullptr && fused->bytes
             ? std::optional(ByteInput(site, *fused->bytes, order, real_type))
             : std::nullopt;
}

ByteInput::ByteInput(gpu::Site& site, const gpu::ByteFactors& layer, const AxisOrder& order,
                     DType real_type)
    : site_(&site),
      layer_(&layer),
      bytes_(site.input(0, order, site.input_dtype(0))),
      real_(site.temporary(real_type, bytes_.shape, order)) {}

Tensor ByteInput::weight_rows() const {
  const Tensor& values = layer_->weights.values;
  const AxisOrder order = values.rank() == 2 ? AxisOrder{1, 0} : channels_last(values.rank());
  const std::int64_t outputs = std::ssize(layer_->weights.scales);
  return transposed_view(values, order).clone().reshaped({outputs, values.size() / outputs});
}

/// After them comes a chunk of the input's zero point, which the kernel reads as padding.
View ByteInput::packed_weights() const {
  const std::int64_t size = layer_->weights.values.size();
  const std::string name = fmt::format("bytes {}", index(site_->node().inputs[1]));
  return PlanBuilder::of(*site_).derived_constant(
      name, {size + chunk_bytes}, {0}, DType::Int8, [&] {
        Tensor packed = uninitialized(DType::Int8, {size + chunk_bytes});
        std::fill_n(std::copy_n(weight_rows().bytes(), size, packed.bytes()), chunk_bytes,
                    static_cast<std::byte>(layer_->input.zero_point));
        return packed;
      });
}

gpu::Result ByteInput::rescaling(gpu::Result result, int trailing_axes) const {
  constexpr DType real = DType::Float32;
  const std::vector<float>& scales = layer_->weights.scales;
  const auto per_output = [&](std::string_view what, const std::function<double(int)>& value_of) {
    Shape shape(trailing_axes + 1, 1);
    shape[0] = std::ssize(scales);
    return PlanBuilder::of(*site_).derived_constant(
        fmt::format("{} {}", what, index(site_->node().inputs[1])), shape,
        row_major(trailing_axes + 1), real, [&] {
          Tensor tensor(real, shape);
          for (int i = 0; i < std::ssize(scales); ++i) {
            tensor.data<float>()[i] = static_cast<float>(value_of(i));
          }
          return tensor;
        });
  };
  result.operands.push_back(
      per_output("scales", [&](int i) { return scales[i] * layer_->input.scale; }));
  result.operand_values.push_back(ir::ValueId::None);
  Expr expr;
  std::vector<Expr::Ref> arguments(result.operands.size());
  for (const Expr::Step& step : result.epilogue.steps()) {
    if (step.kind == Expr::Step::Kind::Input && step.input > 0) {
      arguments[step.input] = expr.input(step.input, step.dtype);
    }
  }
  const Expr::Ref sum = expr.input(0, real);
  arguments[0] =
      expr.binary(ir::BinaryKind::Mul, sum, expr.input(static_cast<int>(arguments.size()), real));
  if (result.epilogue.steps().size() > 1) {
    expr.splice(result.epilogue, arguments);
  }
  result.epilogue = std::move(expr);

  if (layer_->input.zero_point != 0) {
    Tensor rows;
    const auto offset_of = [&](int i) {
      rows = i == 0 ? weight_rows() : rows;
      const auto row = rows.data<std::int8_t>().subspan(i * rows.shape()[1], rows.shape()[1]);
      return -layer_->input.zero_point * std::accumulate(row.begin(), row.end(), 0.0);
    };
    result.add_first(per_output("offsets", offset_of), ir::ValueId::None, real);
  }
  return result;
}

std::optional<Gemm> ByteInput::as_matrices(const gpu::Result& result,
                                           const AxisOrder& order) const {
  const std::int64_t depth = bytes_.shape[order.back()] / 2;
  const std::int64_t columns = result.view.shape[order.back()];
  return Gemm::of({pair_stand_in, {bytes_.size() / depth / 2, depth}, {depth, 1}, bytes_.location},
                  {pair_stand_in, {depth, columns}, {1, depth}, packed_weights().location}, result,
                  order);
}

void ByteInput::add(Routes& routes, std::optional<Gemm> gemm) const {
  gpu::Formula formula = site_->data();
  formula.inputs[0] = bytes_;
  routes.precede_all(PlanBuilder::of(*site_).deferred_call(
      [formula, to = real_] { return elementwise_kernel(formula, to); }));
  if (gemm) {
    gemm->dtype = bytes_.dtype;
    routes.add_integer(*std::move(gemm));
  }
}

void ByteInput::add_routes(Routes& routes, const gpu::Convolution& convolution,
                           bool is_pointwise) const {
  if (is_pointwise) {
    add(routes, as_matrices(rescaling(convolution.result, 2), channels_last(4)));
    return;
  }
  gpu::Convolution paired = convolution;
  paired.x.dtype = pair_stand_in;
  paired.x.location = bytes_.location;
  paired.weights.location = packed_weights().location;
  paired.x.shape[1] /= 2;
  paired.weights.shape[1] /= 2;
  paired.result = rescaling(convolution.result, 2);
  add(routes, Gemm::of(paired, paired.x.shape[1]));
}

void ByteInput::add_routes(Routes& routes, const gpu::Result& product) const {
  add(routes, as_matrices(rescaling(product, 0), row_major(product.view.rank())));
}

}  // namespace offramp::cuda
