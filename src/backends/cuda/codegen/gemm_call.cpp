#include "backends/cuda/codegen/gemm_call.hpp"

#include <algorithm>
#include <numeric>

#include "backends/cuda/codegen/dialect.hpp"
#include "backends/cuda/codegen/loop_call.hpp"
#include "support/checked.hpp"
#include "support/format.hpp"
#include "toolkits/gpu/loop_ir/code.hpp"

namespace offramp::cuda {
namespace {

/// These mirror device/gemm.cuh.
constexpr int step_depth = 64;
constexpr int chunk_elements = 8;
constexpr int sum_padding = 8;

constexpr std::array<Tiling, 6> tile_shapes = {{
    {32, 32, 2, 2, 8},
    {64, 32, 2, 2, 6},
    {64, 64, 2, 2, 4},
    {128, 32, 4, 1, 3},
    {128, 64, 2, 2, 3},
    {128, 128, 2, 4, 3},
}};

constexpr const char* gemm_source = R"(#include "gemm.cuh"
using index_t = int;
extern "C" __global__ void __launch_bounds__({threads})
kernel(const GemmShape shape, const {type}* input, const {type}* weights, {parameters}) {{
  gemm<{type}, Tile<{tile}>, {windows}, {lanes}, {batch}>(
      shape, input, weights, [&](const auto& item, const auto& active, const auto& given) {{
{body}  }});
}}
)";

std::string element_name(DType dtype) {
  return bit_width(dtype) == 8 ? fmt::format("BytePair<{}>", dtype == DType::Int8)
                               : type_name(dtype);
}

Divisor divisor_of(std::int64_t value) {
  const gpu::Reciprocal reciprocal = gpu::reciprocal_of(value);
  return {static_cast<int>(value), reciprocal.multiplier, reciprocal.shift};
}

WindowAxis window_axis(const gpu::Convolution& convolution, int axis) {
  const gpu::Window& window = convolution.window;
  return {static_cast<int>(convolution.x.shape[axis + 2]),
          divisor_of(convolution.result.view.shape[axis + 2]),
          static_cast<int>(window.strides[axis]), static_cast<int>(window.dilations[axis]),
          static_cast<int>(window.pads_before[axis])};
}

/// The kernel indexes with 32 bits, and reaches a little past the ends.
bool fits_indices(std::int64_t elements) {
  return elements < (std::int64_t{1} << 30);
}

std::int64_t count_steps(const GemmShape& shape, const Tiling& tiling) {
  return divide_up(divide_up(shape.depth, step_depth), tiling.splits);
}

std::int64_t count_tiles(const GemmShape& shape, const Tiling& tiling) {
  return divide_up(shape.rows, tiling.rows) * divide_up(shape.columns, tiling.columns);
}

int shared_bytes(const GemmShape& shape, const Tiling& tiling) {
  const int stages =
      static_cast<int>(std::min<std::int64_t>(tiling.stages, count_steps(shape, tiling)));
  return std::max(stages * (tiling.rows + tiling.columns) * step_depth * 2,
                  tiling.rows * (tiling.columns + sum_padding) * 4);
}

/// Rough cycles on the busiest multiprocessor, which is bound by copying into shared memory. It
/// only has to rank tilings well enough for shapes that are not timed.
std::int64_t estimate(const GemmShape& shape, const Tiling& tiling, int multiprocessors) {
  const std::int64_t rounds =
      divide_up(count_tiles(shape, tiling) * tiling.splits, multiprocessors);
  const std::int64_t step = 3 * (tiling.rows + tiling.columns);
  const std::int64_t finish = 200 + (tiling.rows * tiling.columns / 8);
  return (rounds * ((count_steps(shape, tiling) * step) + finish)) + (tiling.splits > 1 ? 1000 : 0);
}

}  // namespace

std::optional<Gemm> Gemm::of(const View& a, const View& b, const gpu::Result& result,
                             const AxisOrder& order) {
  const std::int64_t rows = a.shape[0];
  const std::int64_t depth = a.shape[1];
  const std::int64_t row_stride = rows == 1 ? depth : a.strides[0];
  if (gpu::arithmetic_type(a.dtype) == a.dtype || a.strides[1] != 1 || row_stride < 0 ||
      (depth | row_stride) % chunk_elements != 0 || !gpu::is_aligned(a) ||
      !fits_indices(rows * row_stride) || !fits_indices(b.size())) {
    return std::nullopt;
  }
  Gemm gemm{{}, false, a.dtype, a.location, b.location, gpu::epilogue_kernel(result, order)};
  gemm.shape.rows = static_cast<int>(rows);
  gemm.shape.columns = static_cast<int>(b.shape[1]);
  gemm.shape.depth = static_cast<int>(depth);
  gemm.shape.row_stride = static_cast<int>(row_stride);
  return gemm.epilogue.needs_wide_indices() ? std::nullopt : std::optional(std::move(gemm));
}

std::optional<Gemm> Gemm::of(const gpu::Convolution& convolution) {
  const auto& [x, weights, result, window, groups, transposed] = convolution;
  const Shape& out = result.view.shape;
  if (transposed || groups != 1 || x.rank() != 4 || x.shape[1] % chunk_elements != 0 ||
      !fits_indices(x.size())) {
    return std::nullopt;
  }
  const std::int64_t depth = weights.size() / out[1];
  const View rows{x.dtype, {result.view.size() / out[1], depth}, {x.shape[1], 1}, x.location};
  const View columns{x.dtype, {depth, out[1]}, {1, depth}, weights.location};
  std::optional<Gemm> gemm = of(rows, columns, result, channels_last(4));
  if (gemm) {
    gemm->windows = true;
    gemm->shape.channels = divisor_of(x.shape[1]);
    gemm->shape.kernel_width = divisor_of(window.kernel[1]);
    gemm->shape.row_stride = static_cast<int>(x.shape[1]);
    gemm->shape.y = window_axis(convolution, 0);
    gemm->shape.x = window_axis(convolution, 1);
  }
  return gemm;
}

std::string to_string(const Tiling& tiling) {
  return fmt::format("{}x{}{}", tiling.rows, tiling.columns,
                     tiling.splits > 1 ? fmt::format(" split {}", tiling.splits) : "");
}

std::vector<Tiling> propose_tilings(const Gemm& gemm, const Architecture& architecture) {
  constexpr std::size_t most = 12;
  const int max_splits = architecture.has_clusters() ? 8 : 1;
  std::vector<Tiling> tilings;
  for (Tiling tiling : tile_shapes) {
    for (; tiling.splits <= max_splits; tiling.splits *= 2) {
      const bool splitting_helps =
          gemm.shape.depth >= tiling.splits * step_depth * 2 &&
          count_tiles(gemm.shape, tiling) * tiling.splits <= 3 * architecture.multiprocessors;
      if ((tiling.splits == 1 || splitting_helps) &&
          shared_bytes(gemm.shape, tiling) <= architecture.shared_bytes) {
        tilings.push_back(tiling);
      }
    }
  }
  std::ranges::stable_sort(tilings, {}, [&](const Tiling& tiling) {
    return estimate(gemm.shape, tiling, architecture.multiprocessors);
  });
  tilings.resize(std::min(tilings.size(), most));
  return tilings;
}

KernelCall gemm_call(const Gemm& gemm, const Tiling& tiling) {
  GemmShape shape = gemm.shape;
  shape.column_tiles = divisor_of(divide_up(shape.columns, tiling.columns));
  shape.steps_per_split = static_cast<int>(count_steps(shape, tiling));
  const int threads = tiling.warp_rows * tiling.warp_columns * 32;
  const int lanes = std::gcd(shape.columns, chunk_elements);
  const int batch = std::clamp(tiling.rows * tiling.columns / (2 * lanes * threads), 1, 4);
  const Fragment epilogue =
      print_fragment(gemm.epilogue, gpu::epilogue_schedule(gemm.epilogue, lanes), {.batch = batch});

  KernelCall call;
  const int chunks = shape.depth <= 16 ? 2 : shape.depth <= 32 ? 4 : 8;
  const std::array tile = {tiling.rows,         tiling.columns, tiling.warp_rows,
                           tiling.warp_columns, tiling.stages,  chunks};
  call.source = fmt::format(
      fmt::runtime(gemm_source), fmt::arg("threads", threads),
      fmt::arg("type", element_name(gemm.dtype)), fmt::arg("tile", join(tile)),
      fmt::arg("windows", gemm.windows), fmt::arg("lanes", lanes), fmt::arg("batch", batch),
      fmt::arg("parameters", epilogue.parameters), fmt::arg("body", epilogue.body));
  call.arguments = {Argument::of(shape), Argument::pointer(gemm.input),
                    Argument::pointer(gemm.weights)};
  call.arguments.insert(call.arguments.end(), epilogue.arguments.begin(), epilogue.arguments.end());
  call.blocks = count_tiles(shape, tiling);
  call.threads = threads;
  call.shared_bytes = shared_bytes(shape, tiling);
  call.cluster = tiling.splits;
  return call;
}

}  // namespace offramp::cuda
