#pragma once

#include "backends/cpu/kernels/dots.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

/// What each limb of a float is worth less than the one before. What rounding leaves is at most a
/// half, so this is the most that keeps the next limb a byte.
inline constexpr float limb_ratio = 254;

/// One run of a block, as `scale * values`.
HWY_INLINE void round_run(const float* values, Index count, float scale, float steps_per_unit,
                          const RoundedRows& out, Index k, Index run) {
  Vector sums[limbs_per_float] = {Vector::all(0), Vector::all(0), Vector::all(0)};
  for (Index i = 0; i < out.run_size; i += Vector::lanes) {
    Vector rest = i < count ? load_up_to<Vector>(values + i, std::min(count, out.run_size) - i) *
                                  Vector::all(steps_per_unit)
                            : Vector::all(0);
    for (int limb = 0; limb < out.limbs; ++limb) {
      const Vector whole = round(rest);
      round_to_low_byte(whole).store_bytes(out.bytes + limb * out.depth + k + i, out.run_size - i);
      sums[limb] = sums[limb] + whole;
      rest = (rest - whole) * Vector::all(limb_ratio);
    }
  }
  for (int limb = 0; limb < out.limbs; ++limb, scale /= limb_ratio) {
    out.runs[limb * out.run_count + run] = {scale, -scale * sum_of_lanes(sums[limb])};
  }
}

inline void round_row(const float* values, Index count, Index block_size,
                      const RoundedRows& shared) {
  // Below this, 127 over a value would not be a float.
  constexpr float least_value = 1e-36F;
  const RoundedRows out = shared;  // A copy, which the stores cannot alias.
  for (Index start = 0, run = 0; start < out.depth; start += block_size) {
    const Index size = std::min(block_size, count - start);
    Vector most = Vector::all(0);
    Vector poison = Vector::all(0);
    for (Index i = 0; i < size; i += Vector::lanes) {
      const Vector value = load_up_to<Vector>(values + start + i, size - i);
      most = at_least(most, abs(value));
      poison = poison + value * Vector::all(0);
    }
    const float largest = max_of_lanes(most) + sum_of_lanes(poison);
    const float steps_per_unit = largest > least_value ? 127 / largest : 0;
    for (Index k = start; k < start + block_size; k += out.run_size, ++run) {
      round_run(values + std::min(k, count), count - k, largest / 127, steps_per_unit, out, k, run);
    }
  }
}

HWY_INLINE Vector load_scales(const BlockPanel& panel, Index at) {
  if (panel.scale_type == ScaleType::Float32) {
    return Vector::load(static_cast<const float*>(panel.scales) + at);
  }
  const hn::Rebind<std::uint16_t, Ints::Tag> halves;
  const Ints bits{hn::PromoteTo(
      Ints::Tag(), hn::LoadU(halves, static_cast<const std::uint16_t*>(panel.scales) + at))};
  if (panel.scale_type == ScaleType::BFloat16) {
    return {hn::BitCast(Vector::Tag(), shift_left<16>(bits).raw)};
  }
  const hn::Rebind<hwy::float16_t, Vector::Tag> floats;
  return {hn::PromoteTo(Vector::Tag(),
                        hn::LoadU(floats, static_cast<const hwy::float16_t*>(panel.scales) + at))};
}

HWY_INLINE Ints load_zeros(const BlockPanel& panel, Index at) {
  return panel.zeros != nullptr ? Ints::load_bytes(panel.zeros + at) : Ints::all(panel.zero);
}

/// Some rows of bytes times two vectors of a panel's columns.
template <class Dot, int bits, int rows>
struct BlockTile {
  static constexpr int vectors = 2;
  /// Whether the sums of a run are kept in 16 bits.
  static constexpr bool is_narrow = bits == 4 && requires { &Dot::widen; };

  template <int half>
  HWY_INLINE void add_quad(const Byte* inputs, Index stride, const std::int32_t* words) {
    typename Dot::Operand weights[vectors];
    OFFRAMP_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const Ints word = Ints::load(words + v * Ints::lanes);
      if constexpr (bits == 4) {
        weights[v] = Dot::of_nibbles(shift_right<4 * half>(word) & Ints::all(0x0F0F0F0F));
      } else {
        weights[v] = Dot::of_unsigned(word);
      }
    }
    OFFRAMP_UNROLL
    for (int r = 0; r < rows; ++r) {
      const auto quads = Dot::of_signed(Ints::all_quads(inputs + r * stride + half * quad));
      OFFRAMP_UNROLL
      for (int v = 0; v < vectors; ++v) {
        if constexpr (is_narrow) {
          sums[r][v] = Dot::add_narrow(sums[r][v], weights[v], quads);
        } else {
          sums[r][v] = Dot::add(sums[r][v], weights[v], quads);
        }
      }
    }
  }

  HWY_INLINE void finish_run(const BlockPanel& panel, Index at, const RoundedRows::Run* runs,
                             Index stride, float* totals) {
    OFFRAMP_UNROLL
    for (int v = 0; v < vectors; ++v) {
      const Vector scale = load_scales(panel, at + v * Ints::lanes);
      const Vector zero = to_floats(load_zeros(panel, at + v * Ints::lanes) -
                                    Ints::all(bits == 8 ? Dot::shift : 0));
      OFFRAMP_UNROLL
      for (int r = 0; r < rows; ++r) {
        if constexpr (is_narrow) {
          sums[r][v] = Dot::widen(sums[r][v]);
        }
        const Vector centered = mul_add(to_floats(sums[r][v]), Vector::all(runs[r * stride].scale),
                                        zero * Vector::all(runs[r * stride].minus_sum));
        float* total = totals + (r * vectors + v) * Vector::lanes;
        mul_add(centered, scale, Vector::load(total)).store(total);
      }
    }
  }

  /// Adds to `totals`, which are `rows` by `vectors`. They are in memory, to leave registers for
  /// the sums.
  static HWY_NOINLINE void multiply(const RoundedRows& a, const BlockPanel& shared, Index column,
                                    float* totals) {
    // Far enough ahead to cover a fetch from memory.
    constexpr Index prefetch_words = 512;
    const BlockPanel panel = shared;  // A copy, which the stores cannot alias.
    const Index depth = a.depth;
    const Index run_count = a.run_count;
    const Index run_size = a.run_size;
    const std::int32_t* words = panel.words + column;
    const Byte* inputs = a.bytes;
    const RoundedRows::Run* runs = a.runs;
    for (Index at = column; at < panel.blocks * panel.width; at += panel.width) {
      for (Index done = 0; done < panel.block_size; done += run_size, ++runs) {
        BlockTile tile;
        OFFRAMP_UNROLL
        for (int i = 0; i < rows * vectors; ++i) {
          tile.sums[i / vectors][i % vectors] = Ints::all(0);
        }
        for (const Byte* end = inputs + run_size; inputs < end; inputs += 32 / bits) {
          __builtin_prefetch(words + prefetch_words);
          tile.template add_quad<0>(inputs, depth, words);
          if constexpr (bits == 4) {
            tile.template add_quad<1>(inputs, depth, words);
          }
          words += panel.width;
        }
        tile.finish_run(panel, at, runs, run_count, totals);
      }
    }
  }

  Ints sums[rows][vectors];
};

template <class Dot, int bits>
void multiply_block_panel(const BlockPanelGemm& p) {
  constexpr Index width = 2 * Vector::lanes;
  static constexpr std::array by_rows = {
      &BlockTile<Dot, bits, 1>::multiply, &BlockTile<Dot, bits, 2>::multiply,
      &BlockTile<Dot, bits, 3>::multiply, &BlockTile<Dot, bits, 4>::multiply};
  const Index limbs = p.a.limbs;
  const Index step = limbs == 1 ? block_tile_rows : 1;
  for (Index column = 0; column < p.columns; column += width) {
    for (Index first = 0; first < p.rows; first += step) {
      const Index rows = std::min(step, p.rows - first);
      alignas(64) float totals[block_tile_rows * width] = {};
      by_rows[rows * limbs - 1](p.a.from_row(first), p.b, column, totals);
      for (Index r = 0; r < rows; ++r) {
        for (Index i = 0; i < std::min(width, p.columns - column); i += Vector::lanes) {
          const Index remaining = p.columns - column - i;
          Vector sum = load_bias<Vector>(p.finish, column + i, remaining);
          for (Index limb = limbs - 1; limb >= 0; --limb) {
            sum = sum + Vector::load(totals + (r + limb) * width + i);
          }
          store_up_to(finished(sum, p.finish, first + r, column + i, remaining),
                      p.c + (first + r) * p.c_stride + column + i, remaining);
        }
      }
    }
  }
}

template <int bits, int... row>
HWY_INLINE void unpack_word(Ints word, Ints zero, Vector scale, float* out, Index stride,
                            std::integer_sequence<int, row...> /*unused*/) {
  const Ints mask = Ints::all((1 << bits) - 1);
  ((to_floats((shift_right<row % quad * 8 + row / quad * 4>(word) & mask) - zero) * scale)
       .store(out + row * stride),
   ...);
}

template <int bits>
void unpack_block_panel(const BlockPanel& shared, Index columns, float* out) {
  constexpr int per_word = 32 / bits;
  const BlockPanel panel = shared;  // A copy, which the stores cannot alias.
  for (Index block = 0; block < panel.blocks; ++block) {
    for (Index column = 0; column < columns; column += Ints::lanes) {
      const Ints zero = load_zeros(panel, block * panel.width + column);
      const Vector scale = load_scales(panel, block * panel.width + column);
      const Index first = block * panel.block_size;
      for (Index k = first; k < first + panel.block_size; k += per_word) {
        unpack_word<bits>(Ints::load(panel.words + k / per_word * panel.width + column), zero,
                          scale, out + k * columns + column, columns,
                          std::make_integer_sequence<int, per_word>());
      }
    }
  }
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
