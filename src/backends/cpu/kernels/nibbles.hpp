#pragma once

#include "backends/cpu/kernels/dots.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

/// The sums of one block for two vectors of columns, with each limb of the inputs apart.
template <class Dot>
struct LimbSums {
  static constexpr int vectors = 2;

  HWY_INLINE void clear() {
    OFFRAMP_UNROLL
    for (int i = 0; i < limbs_per_float * vectors; ++i) {
      sums[i / vectors][i % vectors] = Ints::all(0);
    }
  }

  template <int half>
  HWY_INLINE void add_half(const std::int8_t* limbs, const std::int32_t* words) {
    typename Dot::Operand weights[vectors];
    OFFRAMP_UNROLL
    for (int v = 0; v < vectors; ++v) {
      weights[v] = Dot::of_nibbles(shift_right<4 * half>(Ints::load(words + v * Ints::lanes)) &
                                   Ints::all(0x0F0F0F0F));
    }
    OFFRAMP_UNROLL
    for (int d = 0; d < limbs_per_float; ++d) {
      const auto inputs =
          Dot::of_signed(Ints::all_quads(limbs + d * nibbles_per_word + half * quad));
      OFFRAMP_UNROLL
      for (int v = 0; v < vectors; ++v) {
        sums[d][v] = Dot::add(sums[d][v], weights[v], inputs);
      }
    }
  }

  HWY_INLINE Vector total(int v) const {
    return to_floats(sums[2][v]) * Vector::all(65536) +
           to_floats(shift_left<8>(sums[1][v]) + sums[0][v]);
  }

  Ints sums[limbs_per_float][vectors];
};

template <class Dot>
void multiply_nibbles(const LimbRow& row, const NibblePanel& panel, float* out) {
  using Sums = LimbSums<Dot>;
  // Far enough ahead to cover a fetch from memory.
  constexpr Index prefetch_words = 512;
  for (Index column = 0; column < panel.width; column += Sums::vectors * Ints::lanes) {
    const std::int32_t* words = panel.words + column;
    const std::int8_t* limbs = row.limbs;
    Vector totals[Sums::vectors] = {Vector::all(0), Vector::all(0)};
    for (Index block = 0; block < panel.blocks; ++block) {
      Sums sums;
      sums.clear();
      for (Index k = 0; k < panel.block_size; k += nibbles_per_word) {
        __builtin_prefetch(words + prefetch_words);
        sums.template add_half<0>(limbs, words);
        sums.template add_half<1>(limbs, words);
        words += panel.width;
        limbs += limbs_per_float * nibbles_per_word;
      }
      OFFRAMP_UNROLL
      for (int v = 0; v < Sums::vectors; ++v) {
        const Index at = block * panel.width + column + v * Ints::lanes;
        const Vector centered =
            sums.total(v) * Vector::all(row.blocks[block].scale) -
            to_floats(Ints::load_bytes(panel.zeros + at)) * Vector::all(row.blocks[block].sum);
        totals[v] = totals[v] + centered * Vector::load(panel.scales + at);
      }
    }
    totals[0].store(out + column);
    totals[1].store(out + column + Ints::lanes);
  }
}

template <int... row>
HWY_INLINE void unpack_word(Ints word, Ints zero, Vector scale, float* out, Index stride,
                            std::integer_sequence<int, row...> /*unused*/) {
  ((to_floats((shift_right<row % quad * 8 + row / quad * 4>(word) & Ints::all(15)) - zero) * scale)
       .store(out + row * stride),
   ...);
}

inline void unpack_nibbles(const NibblePanel& shared, Index columns, float* out) {
  const NibblePanel panel = shared;  // A copy, which the stores cannot alias.
  for (Index block = 0; block < panel.blocks; ++block) {
    for (Index column = 0; column < columns; column += Ints::lanes) {
      const Ints zero = Ints::load_bytes(panel.zeros + block * panel.width + column);
      const Vector scale = Vector::load(panel.scales + block * panel.width + column);
      const Index first = block * panel.block_size;
      for (Index k = first; k < first + panel.block_size; k += nibbles_per_word) {
        unpack_word(Ints::load(panel.words + k / nibbles_per_word * panel.width + column), zero,
                    scale, out + k * columns + column, columns,
                    std::make_integer_sequence<int, nibbles_per_word>());
      }
    }
  }
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
