#include "backends/cuda/codegen/gemm_call.hpp"

#include <algorithm>
#include <numeric>

#include "backends/cuda/codegen/dialect.hpp"
#include "backends/cuda/codegen/loop_call.hpp"
#include "backends/cuda/codegen/warpgroup.hpp"
#include "support/format.hpp"

namespace offramp::cuda {
namespace {

constexpr const char* gemm_source = R"({product}#include "gemm.cuh"
using index_t = int;
extern "C" __global__ void __launch_bounds__({threads}, {resident})
kernel(const GemmShape shape, const {type}* input, const {type}* weights, {parameters}) {{
  gemm<{type}, Tile<{tile}, TileKind({kind})>, {reader}Reader, {lanes}, {batch}>(
      shape, input, weights, [&](const auto& item, const auto& active, const auto& given) {{
{body}  }});
}}
)";

std::string element_name(DType dtype) {
  return bit_width(dtype) == 8 ? fmt::format("BytePair<{}>", dtype == DType::Int8)
                               : type_name(dtype);
}

/// Fills in the axes of the windows, if they span at most two. One that they do not span becomes
/// part of the batch or of the next axis.
bool describe_windows(const gpu::Convolution& convolution, GemmShape& shape) {
  const gpu::Window& window = convolution.window;
  const auto is_spanned = [&](int axis) {
    return window.kernel[axis] != 1 || window.strides[axis] != 1 || window.pads_before[axis] != 0 ||
           window.pads_after[axis] != 0;
  };
  if (window.rank() == 2 || (window.rank() == 3 && !is_spanned(0))) {
    shape.y = window_axis(convolution, window.rank() - 2);
    shape.x = window_axis(convolution, window.rank() - 1);
  } else if (window.rank() == 3 && !is_spanned(1) && !is_spanned(2)) {
    const std::int64_t pixels = convolution.x.shape[3] * convolution.x.shape[4];
    shape.y = window_axis(convolution, 0);
    shape.x = {static_cast<int>(pixels), divisor_of(pixels), 1, 1, 0};
  } else {
    return false;
  }
  shape.kernel_width = divisor_of(window.kernel.back());
  shape.channels = divisor_of(convolution.x.shape[1] / convolution.groups);
  return true;
}

}  // namespace

WindowAxis window_axis(const gpu::Convolution& convolution, int axis) {
  const gpu::Window& window = convolution.window;
  return {static_cast<int>(convolution.x.shape[axis + 2]),
          divisor_of(convolution.result.view.shape[axis + 2]),
          static_cast<int>(window.strides[axis]), static_cast<int>(window.dilations[axis]),
          static_cast<int>(window.pads_before[axis])};
}

bool fits_indices(std::int64_t elements) {
  return elements < (std::int64_t{1} << 30);
}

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
  gemm.shape.columns = gemm.shape.group_columns = static_cast<int>(b.shape[1]);
  gemm.shape.depth = static_cast<int>(depth);
  gemm.shape.row_stride = static_cast<int>(row_stride);
  return gemm.epilogue.needs_wide_indices() ? std::nullopt : std::optional(std::move(gemm));
}

std::optional<Gemm> Gemm::of(const gpu::Convolution& convolution, std::int64_t pixel_stride) {
  const auto& [x, weights, result, window, groups, transposed] = convolution;
  const Shape& out = result.view.shape;
  if (transposed || ((x.shape[1] / groups) | pixel_stride) % chunk_elements != 0 ||
      !fits_indices(x.size() / x.shape[1] * pixel_stride)) {
    return std::nullopt;
  }
  const std::int64_t depth = weights.size() / out[1];
  const View rows{x.dtype, {result.view.size() / out[1], depth}, {pixel_stride, 1}, x.location};
  const View columns{x.dtype, {depth, out[1]}, {1, depth}, weights.location};
  std::optional<Gemm> gemm = of(rows, columns, result, channels_last(x.rank()));
  if (!gemm || !describe_windows(convolution, gemm->shape)) {
    return std::nullopt;
  }
  gemm->windows = true;
  gemm->shape.group_columns = static_cast<int>(out[1] / groups);
  gemm->shape.row_stride = static_cast<int>(pixel_stride);
  return gemm;
}

KernelCall gemm_call(const Gemm& gemm, const Tiling& tiling) {
  const auto [shape, chunks, tiles, shared_bytes] = TiledShape(gemm.shape, tiling);
  const int threads = tiling.warp_rows * tiling.warp_columns * 32;
  const int sums_per_thread = tiling.rows * tiling.columns / threads;
  const int lanes = std::gcd(shape.group_columns, chunk_elements);
  const int batch = std::clamp(sums_per_thread / (2 * lanes), 1, 4);
  const Fragment epilogue =
      print_fragment(gemm.epilogue, gpu::epilogue_schedule(gemm.epilogue, lanes), {.batch = batch});

  const std::array tile = {tiling.rows,         tiling.columns, tiling.warp_rows,
                           tiling.warp_columns, tiling.stages,  chunks};
  const bool by_warps = tiling.kind == TileKind::Warps;
  const char* reader = tiling.kind == TileKind::Patches ? "Patch"
                       : gemm.windows                   ? "Window"
                                                        : "Matrix";
  const std::string product =
      by_warps ? std::string()
               : print_warpgroup_product(gemm.dtype, tiling.columns, Factors::Shared);
  KernelCall call;
  call.source = fmt::format(
      fmt::runtime(gemm_source), fmt::arg("product", product),
      // One block finishes its tile while another multiplies, if the registers hold both.
      fmt::arg("threads", threads),
      fmt::arg("resident", !by_warps && sums_per_thread <= 80 ? 2 : 1),
      fmt::arg("type", element_name(gemm.dtype)), fmt::arg("tile", join(tile)),
      fmt::arg("kind", static_cast<int>(tiling.kind)), fmt::arg("reader", reader),
      fmt::arg("lanes", lanes), fmt::arg("batch", batch),
      fmt::arg("parameters", epilogue.parameters), fmt::arg("body", epilogue.body));
  call.arguments = {Argument::of(shape), Argument::pointer(gemm.input),
                    Argument::pointer(gemm.weights)};
  call.arguments.insert(call.arguments.end(), epilogue.arguments.begin(), epilogue.arguments.end());
  call.blocks = tiles;
  call.threads = threads;
  call.shared_bytes = shared_bytes;
  call.cluster = tiling.splits;
  return call;
}

}  // namespace offramp::cuda
