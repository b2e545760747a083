#include "backends/cuda/codegen/integer_gemm_call.hpp"

#include "backends/cuda/codegen/gemm_call.hpp"
#include "backends/cuda/codegen/loop_call.hpp"
#include "support/checked.hpp"
#include "support/format.hpp"

namespace offramp::cuda {
namespace {

constexpr int integer_gemm_threads = 256;

constexpr const char* integer_gemm_source = R"(#include "integer_gemm.cuh"
using index_t = int;
extern "C" __global__ void __launch_bounds__({threads})
kernel(const IntegerGemmShape shape, const int* a, const int* b, {parameters}) {{
  integer_gemm(shape, a, b, [&](const auto& item, const auto& active, const auto& given) {{
{body}  }});
}}
)";

bool is_within_reach(const View& view) {
  std::int64_t reach = 0;
  for (int axis = 0; axis < view.rank(); ++axis) {
    reach += view.shape[axis] * std::max<std::int64_t>(std::abs(view.strides[axis]), 1);
  }
  return fits_indices(reach);
}

}  // namespace

std::optional<IntegerGemm> IntegerGemm::of(const View& a, const View& b, const gpu::Result& result,
                                           const AxisOrder& order) {
  gpu::Kernel epilogue = gpu::epilogue_kernel(result, order, DType::Int32);
  if (!is_within_reach(a) || !is_within_reach(b) || epilogue.needs_wide_indices()) {
    return std::nullopt;
  }
  const auto stride = [](const View& view, int axis) {
    return static_cast<int>(view.strides[axis]);
  };
  const auto rows = static_cast<int>(a.shape[1]);
  const auto depth = static_cast<int>(a.shape[2]);
  const auto columns = static_cast<int>(b.shape[2]);
  const IntegerGemmShape shape{.rows = rows,
                               .columns = columns,
                               .depth = depth,
                               .row_tiles = divisor_of(divide_up(rows, integer_tile)),
                               .column_tiles = divisor_of(divide_up(columns, integer_tile)),
                               .channels = divisor_of(depth),
                               .kernel_width = divisor_of(1),
                               .y = {1, divisor_of(1), 1, 1, 0},
                               .x = {rows, divisor_of(rows), 1, 1, 0},
                               .a = {stride(a, 0), stride(a, 1), stride(a, 2)},
                               .b = {stride(b, 0), stride(b, 2), stride(b, 1)},
                               .out = {rows * columns, columns, 1}};
  return IntegerGemm{shape, a.shape[0], a.location, b.location, std::move(epilogue)};
}

std::optional<IntegerGemm> IntegerGemm::of(const gpu::Convolution& convolution,
                                           std::int64_t pixel_stride) {
  const auto& [x, weights, result, window, groups, transposed] = convolution;
  if (transposed || window.rank() != 2 || !is_within_reach(x)) {
    return std::nullopt;
  }
  const std::int64_t outputs = weights.shape[0];
  const std::int64_t channels = x.shape[1] / groups;
  const std::int64_t depth = weights.size() / outputs;
  const std::int64_t columns = outputs / groups;
  // The groups are the batch.
  std::optional<IntegerGemm> gemm =
      of({x.dtype,
          {groups, result.view.size() / outputs, depth},
          {channels, pixel_stride, 1},
          x.location},
         {x.dtype, {groups, depth, columns}, {columns * depth, 1, depth}, weights.location}, result,
         channels_last(x.rank()));
  if (gemm) {
    IntegerGemmShape& shape = gemm->shape;
    shape.channels = divisor_of(channels);
    shape.kernel_width = divisor_of(window.kernel[1]);
    shape.y = window_axis(convolution, 0);
    shape.x = window_axis(convolution, 1);
    shape.out = {shape.columns, static_cast<int>(outputs), 1};
  }
  return gemm;
}

KernelCall integer_gemm_call(const IntegerGemm& gemm) {
  const Fragment epilogue =
      print_fragment(gemm.epilogue, gpu::epilogue_schedule(gemm.epilogue, 1), {.batch = 4});
  KernelCall call;
  call.source =
      fmt::format(fmt::runtime(integer_gemm_source), fmt::arg("threads", integer_gemm_threads),
                  fmt::arg("parameters", epilogue.parameters), fmt::arg("body", epilogue.body));
  call.arguments = {Argument::of(gemm.shape), Argument::pointer(gemm.a), Argument::pointer(gemm.b)};
  call.arguments.insert(call.arguments.end(), epilogue.arguments.begin(), epilogue.arguments.end());
  call.blocks = gemm.batch * gemm.shape.row_tiles.value * gemm.shape.column_tiles.value;
  call.threads = integer_gemm_threads;
  return call;
}

}  // namespace offramp::cuda
