#include "backends/cuda/lowering/byte_input.hpp"
#include "toolkits/gpu/lower/gemm_problem.hpp"
#include "toolkits/gpu/lower/lower.hpp"

namespace offramp::cuda {
namespace {

/// A factor as the model has it, and as a [batch, rows, columns] that cuBLASLt can read.
struct Factor {
  View whole;
  View stacked;
};

std::optional<View> stack(const View& view, const Shape& shape) {
  std::optional<Strides> strides = reshape_strides(view.shape, view.strides, shape);
  if (!strides) {
    return std::nullopt;
  }
  View stacked{view.dtype, shape, *std::move(strides), view.location};
  return as_matrices(stacked) ? std::optional(std::move(stacked)) : std::nullopt;
}

/// Copies the view if its type or strides demand it. `batch` is what its leading axes broadcast to.
Factor make_factor(gpu::Site& site, const View& view, Shape batch, const Shape& stacked_shape,
                   DType dtype) {
  batch.insert(batch.end(), view.shape.end() - 2, view.shape.end());
  View whole = view.broadcast_to(batch);
  const std::optional<View> stacked = stack(whole, stacked_shape);
  if (stacked && view.dtype == dtype) {
    return {whole, *stacked};
  }
  // Converting needs no copy of what is broadcast, if the broadcast is over the whole batch.
  const bool is_shared = view.size() == stacked_shape[1] * stacked_shape[2];
  const View& source = is_shared ? view : whole;
  whole = site.copied(source, row_major(source.rank()), dtype).broadcast_to(batch);
  return {whole, stack(whole, stacked_shape).value()};
}

/// A left factor that is dense in `order`, as one matrix with its rows in that order.
Factor make_transposed_factor(gpu::Site& site, const View& view, const AxisOrder& order,
                              DType dtype) {
  const View whole = view.dtype == dtype ? view : site.copied(view, order, dtype);
  const std::int64_t depth = view.shape.back();
  return {whole, {dtype, {1, view.size() / depth, depth}, {0, depth, 1}, whole.location}};
}

/// The layout in which the rows of the result follow those of the left factor, so that a factor
/// whose leading axes were transposed needs no copy.
AxisOrder order_following(const View& a, const Shape& shape) {
  const AxisOrder order = a.order();
  const bool has_whole_rows = a.rank() == shape.size() && order.back() == a.rank() - 1;
  return has_whole_rows && a.is_dense(order) ? order : row_major(static_cast<int>(shape.size()));
}

View only_matrix(const View& stacked) {
  return {stacked.dtype,
          {stacked.shape[1], stacked.shape[2]},
          {stacked.strides[1], stacked.strides[2]},
          stacked.location};
}

}  // namespace

void lower_matmul(gpu::Site& site) {
  const Settings& settings = PlanBuilder::of(site).settings();
  const DType dtype = settings.factor_type(site.node(), site.input_dtype(1));
  const Shape b_shape = site.input_shape(1);
  const std::int64_t depth = b_shape[b_shape.size() - 2];
  if (!is_accelerated(dtype) || depth == 0) {
    gpu::lower_matmul(site);
    return;
  }
  const Shape shape = site.output_shape();
  const Shape batch_shape(shape.begin(), shape.end() - 2);
  const std::int64_t columns = shape.back();
  // With one matrix on the right, the whole batch is more rows.
  const bool is_one_matrix = element_count(b_shape) == depth * columns;
  const std::int64_t batch = is_one_matrix ? 1 : element_count(batch_shape);
  const std::int64_t rows = element_count(shape) / columns / batch;

  const int b_rank = static_cast<int>(b_shape.size());
  const auto bytes = ByteInput::of(site, row_major(static_cast<int>(shape.size())), dtype);
  const View left = bytes ? bytes->real() : site.input(0);
  const AxisOrder order = is_one_matrix && !bytes ? order_following(left, shape)
                                                  : row_major(static_cast<int>(shape.size()));
  const Factor a = order == row_major(static_cast<int>(shape.size()))
                       ? make_factor(site, left, batch_shape, {batch, rows, depth}, dtype)
                       : make_transposed_factor(site, left, order, dtype);
  const Factor b = make_factor(
      site, site.is_constant(1) ? site.input(1, gpu::column_major(b_rank), dtype) : site.input(1),
      is_one_matrix ? Shape(b_rank - 2, 1) : batch_shape, {batch, depth, columns}, dtype);
  gpu::GemmProblem product{a.whole, b.whole, site.result(order)};

  Routes routes(site, product.result, order, dtype, depth);
  if (dtype == DType::Int32) {
    routes.add(IntegerGemm::of(a.stacked, b.stacked, product.result, order));
  } else {
    routes.add(BlasCall{dtype, settings.allows_tf32(site.node()), batch, rows, columns, depth,
                        *as_matrices(a.stacked), *as_matrices(b.stacked)});
    if (is_one_matrix && site.is_constant(1)) {
      routes.add(Gemm::of(only_matrix(a.stacked), only_matrix(b.stacked), product.result, order));
    }
  }
  if (bytes) {
    bytes->add_routes(routes, product.result);
  }
  std::move(routes).finish("matmul", [it = std::move(product)] { return direct_kernel(it); });
}

}  // namespace offramp::cuda
