#include "backends/cuda/codegen/tiling.hpp"

#include <algorithm>
#include <array>

#include "support/checked.hpp"
#include "tensor/dtype.hpp"
#include "toolkits/gpu/loop_ir/code.hpp"

namespace offramp::cuda {
namespace {

using enum TileKind;

/// These mirror device/tile_readers.cuh.
constexpr int step_depth = 64;
constexpr int step_bytes = 128;
constexpr int sum_padding = 8;

constexpr Tiling all_round = {64, 64, 2, 2, 4};

constexpr auto tile_shapes = std::to_array<Tiling>({
    {32, 32, 2, 2, 8},
    {64, 32, 2, 2, 6},
    all_round,
    {128, 32, 4, 1, 3},
    {128, 64, 2, 2, 3},
    {128, 128, 2, 4, 3},
    {64, 64, 4, 1, 4, Warpgroups},
    {64, 128, 4, 1, 4, Warpgroups},
    {128, 64, 8, 1, 3, Warpgroups},
    {128, 96, 8, 1, 4, Warpgroups},
    {128, 128, 8, 1, 3, Warpgroups},
    {128, 160, 8, 1, 3, Warpgroups},
    {128, 192, 8, 1, 5, Warpgroups},
    {128, 256, 8, 1, 4, Warpgroups},
    {128, 32, 4, 1, 4, Patches},
    {256, 32, 8, 1, 4, Patches},
    {128, 64, 4, 1, 4, Patches},
    {256, 64, 8, 1, 3, Patches},
    {128, 128, 8, 1, 4, Patches},
    {128, 160, 8, 1, 3, Patches},
    {256, 128, 8, 1, 4, Patches},
    {128, 256, 8, 1, 4, Patches},
});

/// How many of each kind are timed.
constexpr std::array<int, 3> most_of_kind = {9, 5, 4};

bool can_take_patches(const GemmShape& shape, const Tiling& tiling) {
  // The reach of a window must fit the kernel's sizes.
  constexpr int widest_dilation = 64;
  constexpr int most_taps = 1024;
  return shape.channels.value > 0 && shape.y.stride == 1 && shape.x.stride == 1 &&
         std::max(shape.y.dilation, shape.x.dilation) <= widest_dilation &&
         shape.depth / shape.channels.value >= tiling.stages - 1 &&
         shape.depth / shape.channels.value <= most_taps;
}

/// Returns the bytes of shared memory that the factors take.
int cut_into_patches(TiledShape& it, const Tiling& tiling) {
  GemmShape& shape = it.shape;
  const int channels = shape.channels.value;
  const int taps = shape.depth / channels;
  const bool is_line = shape.y.output.value == 1;
  const int height = is_line ? 1 : tiling.rows / 16;
  const int width = tiling.rows / height;
  it.chunks = channels <= 16 ? 2 : round_up(channels, 32) % step_depth == 0 ? 8 : 4;
  const auto rounds = static_cast<int>(divide_up(channels, it.chunks * chunk_elements));

  PatchShape& patch = shape.patch;
  patch.taps = divisor_of(taps);
  patch.tiles_across = divisor_of(divide_up(shape.x.output.value, width));
  patch.tiles_down = divisor_of(divide_up(shape.y.output.value, height));
  patch.width = divisor_of(width + ((shape.kernel_width.value - 1) * shape.x.dilation));
  patch.pixels =
      patch.width.value * (height + (((taps / shape.kernel_width.value) - 1) * shape.y.dilation));
  // The padding puts the chunks of a pixel in different banks.
  patch.plane_bytes = static_cast<int>(round_up(patch.pixels * 16, 128)) + (128 / it.chunks);
  patch.is_line = is_line ? 1 : 0;
  shape.steps = shape.steps_per_split = rounds * taps;
  const std::int64_t samples = shape.rows / shape.y.output.value / shape.x.output.value;
  it.tiles = samples * patch.tiles_down.value * patch.tiles_across.value * shape.column_tiles.value;
  return (tiling.stages * tiling.columns * step_bytes) +
         (std::min(rounds, 2) * it.chunks * patch.plane_bytes);
}

/// Rough cycles on the busiest multiprocessor, which copies into shared memory and multiplies. It
/// only has to rank tilings well enough for shapes that are not timed.
std::int64_t estimate(const TiledShape& it, const Tiling& tiling, int multiprocessors) {
  const std::int64_t rounds = divide_up(it.tiles * tiling.splits, multiprocessors);
  const int area = tiling.rows * tiling.columns;
  const int left =
      tiling.kind == Patches ? it.shape.patch.pixels / it.shape.patch.taps.value : tiling.rows;
  const int copying = 3 * (left + tiling.columns);
  const int multiplying = tiling.kind == Warps ? area / 16 : 100 + (area / 28);
  const std::int64_t step = std::max(copying, multiplying) * it.chunks / 8;
  const std::int64_t finish = 200 + (area / 8);
  return (rounds * ((it.shape.steps_per_split * step) + finish)) + (tiling.splits > 1 ? 1000 : 0);
}

}  // namespace

TiledShape::TiledShape(const GemmShape& whole, const Tiling& tiling)
    : shape(whole),
      chunks(whole.depth <= 16   ? 2
             : whole.depth <= 32 ? 4
                                 : 8) {
  shape.group_tiles = divisor_of(divide_up(shape.group_columns, tiling.columns));
  shape.column_tiles =
      divisor_of(std::int64_t{shape.group_tiles.value} * (shape.columns / shape.group_columns));
  shape.steps = static_cast<int>(divide_up(shape.depth, step_depth));
  shape.steps_per_split = static_cast<int>(divide_up(shape.steps, tiling.splits));
  tiles = divide_up(shape.rows, tiling.rows) * shape.column_tiles.value;
  const int factor_bytes = tiling.kind == Patches ? cut_into_patches(*this, tiling)
                                                  : std::min(tiling.stages, shape.steps_per_split) *
                                                        (tiling.rows + tiling.columns) * step_bytes;
  shared_bytes = std::max(factor_bytes, tiling.rows * (tiling.columns + sum_padding) * 4);
}

Divisor divisor_of(std::int64_t value) {
  const gpu::Reciprocal reciprocal = gpu::reciprocal_of(value);
  return {static_cast<int>(value), reciprocal.multiplier, reciprocal.shift};
}

std::string to_string(const Tiling& tiling) {
  constexpr std::array kinds = {"", " by warpgroups", " from patches"};
  // Each new shape names some twenty tilings for each product, so this avoids `format`.
  return std::to_string(tiling.rows) + 'x' + std::to_string(tiling.columns) +
         kinds[static_cast<int>(tiling.kind)] +
         (tiling.splits > 1 ? " split " + std::to_string(tiling.splits) : "");
}

std::vector<Tiling> propose_tilings(const GemmShape& shape, DType dtype,
                                    const Architecture& architecture) {
  const bool has_warpgroups = architecture.has_warpgroups() && is_float(dtype);
  std::vector<std::pair<std::int64_t, Tiling>> ranked;
  for (Tiling tiling : tile_shapes) {
    if ((tiling.kind != Warps && !has_warpgroups) ||
        (tiling.kind == Patches && !can_take_patches(shape, tiling))) {
      continue;
    }
    const int max_splits = architecture.has_clusters() && tiling.kind != Patches ? 8 : 1;
    for (; tiling.splits <= max_splits; tiling.splits *= 2) {
      const TiledShape tiled(shape, tiling);
      if (tiling.splits > 1 && (shape.depth < tiling.splits * step_depth * 2 ||
                                tiled.tiles * tiling.splits > 3 * architecture.multiprocessors)) {
        break;
      }
      if (tiled.shared_bytes <= architecture.shared_bytes) {
        ranked.emplace_back(estimate(tiled, tiling, architecture.multiprocessors), tiling);
      }
    }
  }
  std::ranges::stable_sort(ranked, {}, [](const auto& it) { return it.first; });
  std::vector<Tiling> tilings;
  std::array<int, 3> room = most_of_kind;
  for (const auto& [cycles, tiling] : ranked) {
    if (room[static_cast<int>(tiling.kind)]-- > 0) {
      tilings.push_back(tiling);
    }
  }
  tilings.push_back(all_round);
  return tilings;
}

}  // namespace offramp::cuda
