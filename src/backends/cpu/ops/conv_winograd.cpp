#include "backends/cpu/ops/conv.hpp"

namespace offramp::cpu {
namespace {

// The weights are transformed as they are used, a cache-sized piece at a time. Transformed weights
// are four times as large, and fetching them from memory takes longer than making them again. So
// one packed copy serves both algorithms, and the choice between them can wait for the shape.

/// What transforming the weights costs, as the number of tiles that take as long to multiply.
/// Both costs are from profiles on Zen 3.
constexpr Index weight_transform_tiles = 6;
/// What transforming a tile's channel costs, as the number of channels it takes to multiply it by.
constexpr Index data_transform_channels = 12;

/// Each block of tiles transforms the weights again, and holds its own transformed inputs. On Zen
/// 3, blocks of 18 and of 60 were both slower.
constexpr Index min_block_tiles = 30;
constexpr Index max_block_tiles = 48;
/// The fewest tiles for which a thread does better with its own block than with its own panels.
constexpr Index min_own_tiles = 24;

// Every input of a patch takes part in every output of its tile, and cancels out of those that do
// not depend on it only up to rounding; NaN and infinity do not cancel at all. So a tile is
// computed directly if its patch is far larger than the window of one of its outputs.

/// In sums of squares. It keeps that rounding below about 5e-5 of what the window itself gives.
constexpr float max_energy_ratio = 0x1p13F;

using Patch = std::array<const float*, winograd_points>;

Index tiles_along(const WindowGeometry::Axis& axis) {
  return divide_up(axis.output, winograd_tile);
}

Index tile_count(const WindowGeometry& geometry) {
  return geometry.batch * tiles_along(geometry.y) * tiles_along(geometry.x);
}

/// Keeps the points of a tile from falling into the same sets of the cache.
Index staggered(Index floats) {
  return round_up(floats, 2 * max_lanes) + max_lanes;
}

class WinogradConv {
 public:
  WinogradConv(Planner& planner, ConvPlan conv, const Matrix& out)
      : conv_(std::move(conv)),
        out_(out),
        tiles_(tile_count(conv_.geometry)),
        input_stride_(layout().padded(conv_.in_channels)),
        zeros_(conv_.in_channels + 1) {
    choose_blocks(planner.target());
    const Index block = divide_up(tiles_, blocks_);
    input_points_ = staggered(block * input_stride_);
    weight_points_ = staggered(depth_ * layout().panel_width);
    sum_points_ = staggered(divide_up(block, parts_) * layout().panel_width);
    const Index input_bytes = winograd_points * input_points_ * sizeof(float);
    if (shares_inputs_) {
      shared_inputs_ = planner.layout().scratch(input_bytes + block);
    } else {
      own_inputs_ = planner.workspace(input_bytes + block);
    }
    weights_ = planner.workspace(winograd_patch * weight_points_ * sizeof(float));
    sums_ = planner.workspace(winograd_points * sum_points_ * sizeof(float));
  }

  void operator()(const Frame& frame) const {
    if (!shares_inputs_) {
      frame.team().run(blocks_, [&](Index block, int thread) {
        const Tiles tiles = tiles_of(block);
        transform_inputs(frame, tiles, 0, tiles.count, thread);
        for (Index panel = 0; panel < layout().panels(); ++panel) {
          compute_panel(frame, tiles, panel, thread);
        }
      });
      return;
    }
    for (Index block = 0; block < blocks_; ++block) {
      const Tiles tiles = tiles_of(block);
      frame.for_ranges(tiles.count, 2 * winograd_points * input_stride_,
                       [&](Index begin, Index end, int thread) {
                         transform_inputs(frame, tiles, begin, end, thread);
                       });
      frame.team().run(layout().panels() * parts_, [&](Index task, int thread) {
        const auto [panel, part] = divide(task, parts_);
        const Index begin = start_of_part(tiles.count, parts_, part);
        const Index end = start_of_part(tiles.count, parts_, part + 1);
        compute_panel(frame, {tiles.first + begin, end - begin, begin}, panel, thread);
      });
    }
  }

 private:
  struct Tiles {
    Index first;
    Index count;
    /// The place of the first in its block.
    Index slot = 0;
  };
  /// Where a tile lies among the output's pixels.
  struct Corner {
    Index sample;
    Index y;
    Index x;
    /// The part of the tile that lies inside the image.
    Index height;
    Index width;
  };

  const PanelLayout& layout() const { return conv_.weights.layout; }

  /// Threads take blocks of tiles if there are enough for each; otherwise they share the
  /// transformed inputs and take panels, or parts of a block for a panel.
  void choose_blocks(const Processor& target) {
    const Index fitting = target.level2_floats() / 2 / (winograd_points * input_stride_);
    const Index block = std::clamp<Index>(fitting, min_block_tiles, max_block_tiles);
    shares_inputs_ = tiles_ < target.threads * min_own_tiles && layout().panels() > 1;
    if (shares_inputs_) {
      parts_ = parts_that_end_soonest(target.threads);
      blocks_ = divide_up(tiles_, 2 * block * parts_);
    } else {
      blocks_ = std::min(tiles_, round_up(divide_up(tiles_, block), target.threads));
    }
    const Index deepest = std::max<Index>(
        target.level1_floats() * 3 / 4 / (winograd_patch * layout().panel_width), 8);
    depth_ = divide_up(layout().depth, divide_up(layout().depth, deepest));
  }

  /// More parts keep more threads busy, but each transforms the weights again.
  Index parts_that_end_soonest(Index threads) const {
    const auto cost = [&](Index parts) {
      return divide_up(parts * layout().panels(), threads) *
             (divide_up(tiles_, parts) + weight_transform_tiles);
    };
    Index best = 1;
    for (Index parts = 2; parts <= std::min(threads, tiles_); ++parts) {
      best = cost(parts) < cost(best) ? parts : best;
    }
    return best;
  }

  float* inputs_of(const Frame& frame, int thread) const {
    return shares_inputs_ ? frame.at(shared_inputs_) : frame.at(own_inputs_, thread);
  }

  /// For each tile of the block, whether it is to be computed directly.
  bool* direct_tiles(const Frame& frame, int thread) const {
    return reinterpret_cast<bool*>(inputs_of(frame, thread) + winograd_points * input_points_);
  }

  Tiles tiles_of(Index block) const {
    const Index first = tiles_ * block / blocks_;
    return {first, tiles_ * (block + 1) / blocks_ - first};
  }

  Corner corner_of(Index tile) const {
    const auto [band, x] = divide(tile, tiles_along(conv_.geometry.x));
    const auto [sample, y] = divide(band, tiles_along(conv_.geometry.y));
    const auto inside = [](const WindowGeometry::Axis& axis, Index position) {
      return std::min<Index>(winograd_tile, axis.output - position * winograd_tile);
    };
    return {sample, y * winograd_tile, x * winograd_tile, inside(conv_.geometry.y, y),
            inside(conv_.geometry.x, x)};
  }

  Patch patch_at(const Frame& frame, const Corner& corner) const {
    const WindowGeometry::Axis& y = conv_.geometry.y;
    const WindowGeometry::Axis& x = conv_.geometry.x;
    const float* in = frame.at(conv_.in.location);
    Patch pixels;
    for (int row = 0; row < winograd_patch; ++row) {
      const Index at_y = y.source(corner.y, row);
      const Index line = (corner.sample * y.input + at_y) * x.input;
      for (int column = 0; column < winograd_patch; ++column) {
        const Index at_x = x.source(corner.x, column);
        pixels[row * winograd_patch + column] =
            y.holds(at_y) && x.holds(at_x) ? in + (line + at_x) * conv_.in.stride : zeros_.data();
      }
    }
    return pixels;
  }

  /// Whether no output of the tile is swamped by inputs outside its window.
  bool is_even(const Frame& frame, const Corner& corner, const Patch& pixels,
               const PatchEnergy& energy) const {
    if (!(energy.total < infinity)) {
      return false;
    }
    const float least = energy.total / max_energy_ratio;
    // The first middle pixel is in the windows of three rows and columns, the others in the fourth.
    const bool is_tall = corner.height == winograd_tile;
    const bool is_wide = corner.width == winograd_tile;
    if (energy.middle[0] >= least && (!is_wide || energy.middle[1] >= least) &&
        (!is_tall || energy.middle[2] >= least) &&
        (!is_wide || !is_tall || energy.middle[3] >= least)) {
      return true;
    }
    std::array<float, winograd_points> squares;
    for (int i = 0; i < winograd_points; ++i) {
      frame.kernels().dot_rows({.data = pixels[i], .count = 1, .size = conv_.in_channels},
                               pixels[i], &squares[i]);
    }
    for (Index output = 0; output < corner.height * corner.width; ++output) {
      const Index first = output / corner.width * winograd_patch + output % corner.width;
      float window = 0;
      for (int tap = 0; tap < 9; ++tap) {
        window += squares[first + tap / 3 * winograd_patch + tap % 3];
      }
      if (window < least) {
        return false;
      }
    }
    return true;
  }

  /// For the block's tiles from `begin` to `end`.
  void transform_inputs(const Frame& frame, Tiles tiles, Index begin, Index end, int thread) const {
    float* to = inputs_of(frame, thread);
    bool* is_direct = direct_tiles(frame, thread);
    for (Index i = begin; i < end; ++i) {
      const Corner corner = corner_of(tiles.first + i);
      const Patch pixels = patch_at(frame, corner);
      const PatchEnergy energy = frame.kernels().winograd_input(
          pixels.data(), conv_.in_channels, to + i * input_stride_, input_points_);
      is_direct[i] = !is_even(frame, corner, pixels, energy);
    }
  }

  void compute_panel(const Frame& frame, Tiles tiles, Index panel, int thread) const {
    for (Index k = 0; k < layout().depth; k += depth_) {
      add_products(frame, tiles, panel, k, thread);
    }
    write_outputs(frame, tiles, panel, thread);
  }

  /// Adds what the input channels from `k` on contribute, one row of points at a time.
  void add_products(const Frame& frame, Tiles tiles, Index panel, Index k, int thread) const {
    const Index width = layout().width_of(panel);
    const Index depth = std::min(depth_, layout().depth - k);
    const Index tap_stride = layout().row_of(1, 0) * width;
    const float* taps = conv_.weights.data(frame) + layout().panel_offset(panel) + k * width;
    const float* next_taps =
        taps + depth * width + (k + depth < layout().depth ? 0 : 8 * tap_stride);
    const float* inputs = inputs_of(frame, thread) + tiles.slot * input_stride_ + k;
    float* weights = frame.at(weights_, thread);
    float* sums = frame.at(sums_, thread);
    PanelGemm product{.a = {.stride = input_stride_},
                      .c_stride = width,
                      .rows = tiles.count,
                      .columns = width,
                      .depth = depth,
                      .accumulate = k > 0,
                      .upcoming_size = depth * width / 4};
    for (int point = 0; point < winograd_points; ++point) {
      if (point % winograd_patch == 0) {
        frame.kernels().winograd_weights(point / winograd_patch, taps, tap_stride, depth * width,
                                         weights, weight_points_);
      }
      product.a.data = inputs + point * input_points_;
      product.b = weights + point % winograd_patch * weight_points_;
      product.c = sums + point * sum_points_;
      // Each of the 36 products fetches a quarter of one of the nine taps that come next.
      product.upcoming = next_taps + point / 4 * tap_stride + point % 4 * product.upcoming_size;
      frame.kernels().multiply_panel(product);
    }
  }

  void compute_directly(const Frame& frame, const Corner& corner, Index panel,
                        const WinogradOutput& tile) const {
    const Patch pixels = patch_at(frame, corner);
    // Each tap's pixels for one row of outputs lie side by side in the patch.
    std::array<const float*, 9 * winograd_tile> table;
    for (Index row = 0; row < tile.height; ++row) {
      for (int tap = 0; tap < 9; ++tap) {
        std::copy_n(&pixels[(row + tap / 3) * winograd_patch + tap % 3], winograd_tile,
                    &table[tap * winograd_tile]);
      }
      const Index pixel = row * tile.image_width;
      multiply(frame.target(), layout(),
               {{.table = table.data(), .stride = winograd_tile},
                tile.width,
                conv_.weights.data(frame),
                panel,
                panel + 1,
                tile.out + pixel * tile.pixel_stride,
                tile.finish.moved(pixel, 0),
                tile.pixel_stride});
    }
  }

  void write_outputs(const Frame& frame, Tiles tiles, Index panel, int thread) const {
    const float* sums = frame.at(sums_, thread);
    const bool* is_direct = direct_tiles(frame, thread) + tiles.slot;
    const Index height = conv_.geometry.y.output;
    const Index width = conv_.geometry.x.output;
    const Index column = panel * layout().panel_width;
    const Finish finish = conv_.epilogue.finish(frame);
    float* result = frame.at(out_.location) + column;
    for (Index i = 0; i < tiles.count; ++i) {
      const Corner corner = corner_of(tiles.first + i);
      const Index pixel = (corner.sample * height + corner.y) * width + corner.x;
      const WinogradOutput tile{.sums = sums + i * layout().width_of(panel),
                                .point_stride = sum_points_,
                                .channels = layout().columns_in(panel),
                                .out = result + pixel * out_.stride,
                                .pixel_stride = out_.stride,
                                .image_width = width,
                                .height = corner.height,
                                .width = corner.width,
                                .finish = finish.moved(pixel, column)};
      if (is_direct[i]) {
        compute_directly(frame, corner, panel, tile);
      } else {
        frame.kernels().winograd_output(tile);
      }
      // The rest of the epilogue waits for the end of a run of neighbouring tiles.
      if (conv_.epilogue.has_rest() && (i + 1 == tiles.count || corner.x + tile.width == width)) {
        const Index before = std::min(i * winograd_tile, corner.x);
        for (Index row = 0; row < tile.height; ++row) {
          const Index first = pixel + row * width - before;
          conv_.epilogue.apply_rest(frame, first, column, before + tile.width, tile.channels,
                                    result + first * out_.stride, out_.stride);
        }
      }
    }
  }

  ConvPlan conv_;
  Matrix out_;
  Index tiles_;
  Index input_stride_;
  std::vector<float> zeros_;
  Index blocks_ = 1;
  /// Of each block, if the inputs are shared.
  Index parts_ = 1;
  /// The input channels whose weights are transformed at once.
  Index depth_ = 0;
  bool shares_inputs_ = false;
  /// The floats from one point to the next in each of the three workspaces.
  Index input_points_ = 0;
  Index weight_points_ = 0;
  Index sum_points_ = 0;
  Location shared_inputs_;
  Workspace own_inputs_;
  Workspace weights_;
  Workspace sums_;
};

}  // namespace

bool may_use_winograd(const Processor& target, const ir::Conv& conv) {
  const ir::Window& window = conv.window;
  return target.winograd && conv.groups == 1 && window.kernel == Shape{3, 3} &&
         window.strides == Shape{1, 1} && window.dilations == Shape{1, 1};
}

PanelLayout for_winograd(PanelLayout layout) {
  // Narrow panels let a row of transformed weights stay in the first-level cache. The gap keeps the
  // nine taps, which are read side by side, out of the same cache sets.
  layout.panel_width = std::min(layout.panel_width, 2 * layout.lanes);
  layout.gap = layout.depth % max_lanes == 0 && layout.depth > 0 ? 1 : 0;
  return layout;
}

bool suits_winograd(const ConvPlan& conv) {
  const WindowGeometry& geometry = conv.geometry;
  if (!conv.may_use_winograd || conv.in_channels < few_channels) {
    return false;
  }
  const auto tiles = static_cast<double>(tile_count(geometry));
  const auto in = static_cast<double>(conv.in_channels);
  const auto out = static_cast<double>(conv.weights.layout.padded(conv.out_channels));
  const double products = (tiles + weight_transform_tiles) * in * out;
  const double transforms = tiles * (in + out) * data_transform_channels;
  return winograd_points * (products + transforms) <
         static_cast<double>(geometry.output_pixels() * geometry.taps()) * in * out;
}

void plan_winograd(Planner& planner, ConvPlan conv, const Matrix& out) {
  planner.add("conv winograd", flushing_denormals(WinogradConv(planner, std::move(conv), out)));
}

}  // namespace offramp::cpu
