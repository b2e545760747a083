#pragma once

#include "backends/cpu/kernels/lanes.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

/// Six rows by four vectors fill 32 registers, and by two fill 16, with room for one row of B and
/// one element of A.
inline constexpr int tile_rows = 6;
template <class V>
inline constexpr int tile_vectors = V::registers / 8;

/// With one vector across, it takes more rows to hide the latency of the additions.
inline constexpr int narrow_tile_rows = 8;

/// Steps of depth between two prefetches.
inline constexpr int depth_unroll = 4;

/// Spreads the prefetching of `PanelGemm::upcoming` evenly over a product.
struct Prefetcher {
  const char* address;
  Index step;

  template <int lines>
  HWY_INLINE void advance() {
    OFFRAMP_UNROLL
    for (int line = 0; line < lines; ++line) {
      __builtin_prefetch(address + line * max_lanes * sizeof(float), 0, 2);
    }
    address += step;
  }
};

/// How a tile multiplies. Another rule may see in each lane something else than one float.
struct FloatProducts {
  template <class V>
  static HWY_INLINE V add(V a, V b, V sums) {
    return mul_add(a, b, sums);
  }
};

/// A block of C, held in registers.
template <class V, class Rule, int rows, int vectors>
struct Tile {
  static constexpr Index width = vectors * V::lanes;
  static constexpr int lines = (width + max_lanes - 1) / max_lanes;

  /// Only the last vector can be partial.
  static HWY_INLINE Index remaining(int vector, Index columns) {
    return vector + 1 < vectors ? V::lanes : columns - vector * V::lanes;
  }

  HWY_INLINE void start_from_bias(const Finish& finish, Index columns) {
    OFFRAMP_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const V bias = load_bias<V>(finish, v * V::lanes, remaining(v, columns));
      OFFRAMP_UNROLL
      for (int r = 0; r < rows; ++r) {
        sums[r][v] = bias;
      }
    }
  }

  HWY_INLINE void add(const float* from, Index stride, Index columns) {
    OFFRAMP_UNROLL
    for (int r = 0; r < rows; ++r, from += stride) {
      OFFRAMP_UNROLL
      for (int v = 0; v < vectors; ++v) {
        sums[r][v] = sums[r][v] + load_up_to<V>(from + v * V::lanes, remaining(v, columns));
      }
    }
  }

  HWY_INLINE void add_outer_product(const float* const (&a)[rows], Index k, const float* b) {
    V weights[vectors];
    OFFRAMP_UNROLL
    for (int v = 0; v < vectors; ++v) {
      weights[v] = V::load(b + v * V::lanes);
    }
    OFFRAMP_UNROLL
    for (int r = 0; r < rows; ++r) {
      const V element = V::all(a[r][k]);
      OFFRAMP_UNROLL
      for (int v = 0; v < vectors; ++v) {
        sums[r][v] = Rule::add(element, weights[v], sums[r][v]);
      }
    }
  }

  /// One row has too few sums to hide the latency of its additions, so each step of a turn gets
  /// sums of its own. Returns the depth that whole turns cover.
  HWY_INLINE Index add_interleaved(const float* const (&a)[rows], const float* b, Index depth,
                                   Prefetcher& prefetcher) {
    Tile parts[depth_unroll];
    OFFRAMP_UNROLL
    for (Tile& part : parts) {
      part.start_from_bias({}, width);
    }
    Index k = 0;
    for (; k + depth_unroll <= depth; k += depth_unroll) {
      prefetcher.advance<lines>();
      OFFRAMP_UNROLL
      for (int i = 0; i < depth_unroll; ++i, b += width) {
        parts[i].add_outer_product(a, k + i, b);
      }
    }
    OFFRAMP_UNROLL
    for (const Tile& part : parts) {
      OFFRAMP_UNROLL
      for (int v = 0; v < vectors; ++v) {
        sums[0][v] = sums[0][v] + part.sums[0][v];
      }
    }
    return k;
  }

  HWY_INLINE void add_segment(const float* const (&a)[rows], const float* b, Index depth,
                              Prefetcher& prefetcher) {
    Index k = 0;
    if constexpr (rows == 1) {
      k = add_interleaved(a, b, depth, prefetcher);
      b += k * width;
    }
    for (; rows > 1 && k + depth_unroll <= depth; k += depth_unroll) {
      prefetcher.advance<lines>();
      OFFRAMP_UNROLL
      for (int i = 0; i < depth_unroll; ++i, b += width) {
        add_outer_product(a, k + i, b);
      }
    }
    for (; k < depth; ++k, b += width) {
      add_outer_product(a, k, b);
    }
  }

  template <bool from_below>
  HWY_INLINE void limit(V bound) {
    OFFRAMP_UNROLL
    for (int r = 0; r < rows; ++r) {
      OFFRAMP_UNROLL
      for (int v = 0; v < vectors; ++v) {
        sums[r][v] = from_below ? at_least(sums[r][v], bound) : at_most(sums[r][v], bound);
      }
    }
  }

  HWY_INLINE void store(float* to, Index stride, Index columns) const {
    OFFRAMP_UNROLL
    for (int r = 0; r < rows; ++r, to += stride) {
      OFFRAMP_UNROLL
      for (int v = 0; v < vectors; ++v) {
        store_up_to(sums[r][v], to + v * V::lanes, remaining(v, columns));
      }
    }
  }

  /// The rows of a tile are too far apart for the hardware to foresee.
  static HWY_INLINE void prefetch(const float* from, Index stride) {
    OFFRAMP_UNROLL
    for (int r = 0; r < rows; ++r, from += stride) {
      OFFRAMP_UNROLL
      for (int line = 0; line < lines; ++line) {
        __builtin_prefetch(from + line * max_lanes);
      }
    }
  }

  V sums[rows][vectors];
};

template <class T, int rows>
HWY_INLINE void find_rows(const RowsOf<T>& a, Index segment, Index row, const T* (&starts)[rows]) {
  if (a.table != nullptr) {
    OFFRAMP_UNROLL
    for (int r = 0; r < rows; ++r) {
      starts[r] = a.table[segment * a.stride + row + r] + a.offset;
    }
  } else {
    const T* start = a.data + row * a.stride + a.offset;
    OFFRAMP_UNROLL
    for (int r = 0; r < rows; ++r, start += a.stride) {
      starts[r] = start;
    }
  }
}

/// Computes the rows from `begin` to `end`, which are a whole number of tiles.
template <class V, class Rule, int rows, int vectors>
void multiply_tiles(const PanelGemm& p, Index begin, Index end, Prefetcher& shared_prefetcher) {
  using Sums = Tile<V, Rule, rows, vectors>;
  const Finish& finish = p.finish;
  Prefetcher prefetcher = shared_prefetcher;
  for (Index row = begin; row < end; row += rows) {
    Sums::prefetch(p.c + row * p.c_stride, p.c_stride);
    if (finish.residual != nullptr) {
      Sums::prefetch(finish.residual + row * finish.residual_stride, finish.residual_stride);
    }
    Sums tile;
    tile.start_from_bias(finish, p.columns);
    for (Index segment = 0; segment < p.segments; ++segment) {
      const float* a[rows];
      find_rows(p.a, segment, row, a);
      tile.add_segment(a, p.b + segment * p.segment_stride, p.depth, prefetcher);
    }
    if (p.accumulate) {
      tile.add(p.c + row * p.c_stride, p.c_stride, p.columns);
    }
    if (finish.residual != nullptr) {
      tile.add(finish.residual + row * finish.residual_stride, finish.residual_stride, p.columns);
    }
    if (finish.low != -infinity) {
      tile.template limit<true>(V::all(finish.low));
    }
    if (finish.high != infinity) {
      tile.template limit<false>(V::all(finish.high));
    }
    tile.store(p.c + row * p.c_stride, p.c_stride, p.columns);
  }
  shared_prefetcher = prefetcher;
}

/// `multiply_tiles` for every size of tile: by its rows for one vector, then for two, and so on.
template <class V, class Rule, int... narrow, int... i>
constexpr auto tile_functions(std::integer_sequence<int, narrow...> /*unused*/,
                              std::integer_sequence<int, i...> /*unused*/) {
  return std::array{&multiply_tiles<V, Rule, narrow + 1, 1>...,
                    &multiply_tiles<V, Rule, i % tile_rows + 1, i / tile_rows + 2>...};
}

HWY_INLINE Prefetcher make_prefetcher(const PanelGemm& p, Index tiles, Index width) {
  const Index turns = tiles * p.segments * (p.depth / depth_unroll);
  if (p.upcoming_size == 0 || turns == 0) {
    return {reinterpret_cast<const char*>(p.b), 0};
  }
  const Index bytes = p.upcoming_size * Index{sizeof(float)};
  const Index most = std::max(width, max_lanes) * Index{sizeof(float)};
  return {reinterpret_cast<const char*>(p.upcoming),
          std::min(most, divide(bytes + turns - 1, turns).quotient)};
}

/// Splits the rows into tiles of nearly equal height, since a short tile cannot hide the latency of
/// its additions: 49 rows become four tiles of six and five of five.
template <class V, class Rule = FloatProducts>
void multiply_panel(const PanelGemm& p) {
  static constexpr auto functions =
      tile_functions<V, Rule>(std::make_integer_sequence<int, narrow_tile_rows>(),
                              std::make_integer_sequence<int, tile_rows*(tile_vectors<V> - 1)>());
  const Index vectors = (p.columns + V::lanes - 1) / V::lanes;
  const Index tiles = vectors == 1 ? (p.rows + narrow_tile_rows - 1) / narrow_tile_rows
                                   : (p.rows + tile_rows - 1) / tile_rows;
  const auto [height, taller_tiles] = divide(p.rows, tiles);
  const Index in_taller_tiles = taller_tiles * (height + 1);
  const auto* by_height =
      &functions[vectors == 1 ? 0 : narrow_tile_rows + (vectors - 2) * tile_rows];
  Prefetcher prefetcher = make_prefetcher(p, tiles, vectors * V::lanes);
  if (in_taller_tiles > 0) {
    by_height[height](p, 0, in_taller_tiles, prefetcher);
  }
  by_height[height - 1](p, in_taller_tiles, p.rows, prefetcher);
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
