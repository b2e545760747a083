#pragma once

#include "backends/cpu/kernels/integer_vector.hpp"

// Ways to add to each lane the dot product of four unsigned bytes and four signed ones. Each turns
// its operands into the form that it multiplies, so that a tile does that once for each. The result
// takes every unsigned byte less `shift`.
//
// The dot-product instructions are spelled in assembly, so that the functions around them need no
// other target than the rest of their table.

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

/// For any processor: a whole lane for each byte.
struct SpreadDot {
  static constexpr int shift = 0;
  static constexpr int vectors = 2;

  struct Operand {
    Ints parts[quad];
  };

  static HWY_INLINE Operand of_signed(Ints a) {
    return {{shift_right<24>(shift_left<24>(a)), shift_right<24>(shift_left<16>(a)),
             shift_right<24>(shift_left<8>(a)), shift_right<24>(a)}};
  }
  static HWY_INLINE Operand of_unsigned(Ints a) {
    const Ints mask = Ints::all(0xFF);
    return {
        {a & mask, shift_right<8>(a) & mask, shift_right<16>(a) & mask, shift_right<24>(a) & mask}};
  }
  static HWY_INLINE Operand of_nibbles(Ints a) { return of_unsigned(a); }
  static HWY_INLINE Ints add(Ints sums, const Operand& a, const Operand& b) {
    return sums + a.parts[0] * b.parts[0] + a.parts[1] * b.parts[1] + a.parts[2] * b.parts[2] +
           a.parts[3] * b.parts[3];
  }
};

/// The base of those that multiply bytes as they lie.
struct PackedOperands {
  static constexpr int shift = 0;
  /// Of columns in a tile.
  static constexpr int vectors = Vector::registers / 8;

  using Operand = Ints;

  static HWY_INLINE Ints of_signed(Ints a) { return a; }
  static HWY_INLINE Ints of_unsigned(Ints a) { return a; }
  /// Unsigned bytes below 16, which `shift` does not apply to.
  static HWY_INLINE Ints of_nibbles(Ints a) { return a; }
};

#if OFFRAMP_X86_VECTORS

/// Adds neighbouring products in 16 bits, with saturation: exact only as NarrowSums says.
struct PairDot : PackedOperands {
  static HWY_INLINE Ints add(Ints sums, Ints a, Ints b) {
    const auto pairs = OFFRAMP_X86(maddubs_epi16)(a.raw.raw, b.raw.raw);
    return sums + Ints{{OFFRAMP_X86(madd_epi16)(pairs, OFFRAMP_X86(set1_epi16)(1))}};
  }
  /// For nibbles, whose sums can stay in halves of lanes for a while.
  static HWY_INLINE Ints add_narrow(Ints sums, Ints a, Ints b) {
    return {
        {OFFRAMP_X86(add_epi16)(sums.raw.raw, OFFRAMP_X86(maddubs_epi16)(a.raw.raw, b.raw.raw))}};
  }
  static HWY_INLINE Ints widen(Ints sums) {
    return {{OFFRAMP_X86(madd_epi16)(sums.raw.raw, OFFRAMP_X86(set1_epi16)(1))}};
  }
};

/// Adds those of two quads in 16 bits too.
struct TwoQuadDot : PairDot {
  static HWY_INLINE Ints add_two(Ints sums, Ints a, Ints b, Ints next_a, Ints next_b) {
    const auto fours =
        OFFRAMP_X86(add_epi16)(OFFRAMP_X86(maddubs_epi16)(a.raw.raw, b.raw.raw),
                               OFFRAMP_X86(maddubs_epi16)(next_a.raw.raw, next_b.raw.raw));
    return sums + Ints{{OFFRAMP_X86(madd_epi16)(fours, OFFRAMP_X86(set1_epi16)(1))}};
  }
};

/// Widens the even and the odd bytes to 16 bits.
struct WideningDot {
  static constexpr int shift = 0;
  static constexpr int vectors = PackedOperands::vectors;

  struct Operand {
    Ints even;
    Ints odd;
  };

  static HWY_INLINE Operand of_signed(Ints a) {
    return {{{OFFRAMP_X86(srai_epi16)(OFFRAMP_X86(slli_epi16)(a.raw.raw, 8), 8)}},
            {{OFFRAMP_X86(srai_epi16)(a.raw.raw, 8)}}};
  }
  static HWY_INLINE Operand of_unsigned(Ints a) {
    return {a & Ints::all(0x00FF00FF), {{OFFRAMP_X86(srli_epi16)(a.raw.raw, 8)}}};
  }
  static HWY_INLINE Ints add(Ints sums, const Operand& a, const Operand& b) {
    return sums + Ints{{OFFRAMP_X86(madd_epi16)(a.even.raw.raw, b.even.raw.raw)}} +
           Ints{{OFFRAMP_X86(madd_epi16)(a.odd.raw.raw, b.odd.raw.raw)}};
  }
};

struct VnniDot : PackedOperands {
  /// So it needs no registers of its own.
  static constexpr bool is_one_instruction = true;

  static HWY_INLINE Ints add(Ints sums, Ints a, Ints b) {
#if HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw.raw) : "x"(a.raw.raw), "x"(b.raw.raw));
#else
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw.raw) : "v"(a.raw.raw), "v"(b.raw.raw));
#endif
    return sums;
  }
};

#elif HWY_ARCH_ARM_A64

#if defined(__ARM_FEATURE_DOTPROD)
#define OFFRAMP_ALLOW_DOT ""
#else
#define OFFRAMP_ALLOW_DOT ".arch armv8.2-a+crypto+dotprod\n\t"
#endif

/// The instruction takes two signed operands.
struct NeonDot : PackedOperands {
  static constexpr int shift = 128;

  static HWY_INLINE Ints of_unsigned(Ints a) {
    return a ^ Ints::all(static_cast<std::int32_t>(0x80808080));
  }
  static HWY_INLINE Ints add(Ints sums, Ints a, Ints b) {
    asm(OFFRAMP_ALLOW_DOT "sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sums.raw.raw)
        : "w"(a.raw.raw), "w"(b.raw.raw));
    return sums;
  }
};

#endif

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
