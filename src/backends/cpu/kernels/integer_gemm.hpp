#pragma once

#include "backends/cpu/kernels/dots.hpp"
#include "backends/cpu/kernels/gemm.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

/// Fewer than for floats: multiplying bytes takes registers of its own.
inline constexpr int byte_tile_rows = 4;

/// The last four bytes of a row, after zeros if it has fewer.
HWY_INLINE Ints last_quad(const Byte* row, Index depth) {
  if (HWY_LIKELY(depth >= quad)) {
    return Ints::all_quads(row + depth - quad);
  }
  Byte padded[quad] = {};
  for (Index i = 0; i < depth; ++i) {
    padded[quad - depth + i] = row[i];
  }
  return Ints::all_quads(padded);
}

/// A block of sums, held in registers.
template <class Dot, int rows, int vectors>
struct ByteTile {
  static constexpr Index width = vectors * Ints::lanes;

  HWY_INLINE void clear() {
    OFFRAMP_UNROLL
    for (int i = 0; i < rows * vectors; ++i) {
      sums[i / vectors][i % vectors] = Ints::all(0);
    }
  }

  /// Takes the quad at `k`, or if it is the last, the one that ends there.
  template <bool is_last>
  HWY_INLINE void add_quad(const Byte* const (&a)[rows], Index k, const std::int32_t* b) {
    typename Dot::Operand weights[vectors];
    OFFRAMP_UNROLL
    for (int v = 0; v < vectors; ++v) {
      weights[v] = Dot::of_signed(Ints::load(b + v * Ints::lanes));
    }
    OFFRAMP_UNROLL
    for (int r = 0; r < rows; ++r) {
      const auto inputs =
          Dot::of_unsigned(is_last ? last_quad(a[r], k) : Ints::all_quads(a[r] + k));
      OFFRAMP_UNROLL
      for (int v = 0; v < vectors; ++v) {
        sums[r][v] = Dot::add(sums[r][v], inputs, weights[v]);
      }
    }
  }

  HWY_INLINE void add_two_quads(const Byte* const (&a)[rows], Index k, const std::int32_t* b) {
    if constexpr (requires { &Dot::add_two; }) {
      OFFRAMP_UNROLL
      for (int r = 0; r < rows; ++r) {
        const Ints first = Ints::all_quads(a[r] + k);
        const Ints second = Ints::all_quads(a[r] + k + quad);
        OFFRAMP_UNROLL
        for (int v = 0; v < vectors; ++v) {
          sums[r][v] = Dot::add_two(sums[r][v], first, Ints::load(b + v * Ints::lanes), second,
                                    Ints::load(b + width + v * Ints::lanes));
        }
      }
    } else {
      add_quad<false>(a, k, b);
      add_quad<false>(a, k + quad, b + width);
    }
  }

  /// Returns where the next segment's weights start.
  HWY_INLINE const std::int32_t* add_segment(const Byte* const (&a)[rows], const std::int32_t* b,
                                             Index depth, Prefetcher& prefetcher) {
    const Index in_pairs = depth & -2 * quad;
    for (Index k = 0; k < in_pairs; k += 2 * quad, b += 2 * width) {
      prefetcher.advance<1>();
      add_two_quads(a, k, b);
    }
    if ((depth & quad) != 0) {
      add_quad<false>(a, in_pairs, b);
      b += width;
    }
    if ((depth & (quad - 1)) != 0) {
      add_quad<true>(a, depth, b);
      b += width;
    }
    return b;
  }

  HWY_INLINE void store(std::int32_t* to, Index stride) const {
    OFFRAMP_UNROLL
    for (int i = 0; i < rows * vectors; ++i) {
      sums[i / vectors][i % vectors].store(to + i / vectors * stride + i % vectors * Ints::lanes);
    }
  }

  Ints sums[rows][vectors];
};

/// Computes the rows from `begin` to `end`, which are a whole number of tiles. A plain product has
/// no table, and only pairs of whole quads; its short tiles are worth a loop of their own.
template <class Dot, int rows, int vectors, bool is_plain = false>
HWY_NOINLINE void multiply_byte_tiles(const BytePanelGemm& shared, Index begin, Index end,
                                      Prefetcher prefetcher) {
  BytePanelGemm p = shared;  // A copy, which the stores cannot alias.
  if constexpr (is_plain) {
    p.a.table = nullptr;
    p.segments = 1;
    p.depth &= -2 * quad;
  }
  std::int32_t* sums = p.sums + begin * p.sums_stride;
  for (Index row = begin; row < end; row += rows, sums += rows * p.sums_stride) {
    ByteTile<Dot, rows, vectors> tile;
    tile.clear();
    const std::int32_t* b = p.b;
    const Byte* a[rows];
    for (Index segment = 0; segment < p.segments; ++segment) {
      find_rows(p.a, segment, row, a);
      b = tile.add_segment(a, b, p.depth, prefetcher);
    }
    b = p.extra_weights;
    for (const ExtraQuad& extra : p.extras) {
      find_rows(p.a, extra.segment, row, a);
      tile.template add_quad<false>(a, extra.k, b);
      b += tile.width;
    }
    tile.store(sums, p.sums_stride);
  }
}

template <class Dot, int vectors = Dot::vectors>
void multiply_byte_panel(const BytePanelGemm& p) {
  if constexpr (vectors > 1) {
    if (p.columns < vectors * Ints::lanes) {
      multiply_byte_panel<Dot, vectors - 1>(p);
      return;
    }
  }
  constexpr Index cache_line = max_lanes * sizeof(float);
  const Index tiles = p.rows / byte_tile_rows;
  const Index turns = std::max<Index>(tiles * p.segments * (p.depth / (2 * quad)), 1);
  const Index step = divide(p.upcoming_size * quad + turns - 1, turns).quotient;
  const Prefetcher prefetcher{reinterpret_cast<const char*>(p.upcoming),
                              std::min(step, cache_line)};
  const Index in_tiles = tiles * byte_tile_rows;
  const bool is_plain = p.a.table == nullptr && p.depth % (2 * quad) == 0;
  Index in_tall_tiles = 0;
  if constexpr (vectors == 4 && requires { Dot::is_one_instruction; }) {
    // These spare the second-level cache a third of its reads.
    constexpr int tall = 6;
    in_tall_tiles = p.rows / (2 * tall) * (2 * tall);
    (is_plain ? multiply_byte_tiles<Dot, tall, vectors, true>
              : multiply_byte_tiles<Dot, tall, vectors>)(p, 0, in_tall_tiles,
                                                         {prefetcher.address,
                                                          std::min(step * 3 / 2, cache_line)});
  }
  (is_plain
       ? multiply_byte_tiles<Dot, byte_tile_rows, vectors, vectors == Dot::vectors>
       : multiply_byte_tiles<Dot, byte_tile_rows, vectors>)(p, in_tall_tiles, in_tiles, prefetcher);
  if (in_tiles < p.rows) {
    multiply_byte_tiles<Dot, 1, vectors>(p, in_tiles, p.rows, prefetcher);
  }
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
