#pragma once

#include "backends/cpu/kernels/integer_vector.hpp"
#include "backends/cpu/kernels/twice.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

using Four = Interleaved<Vector>;

/// Takes reals that count steps of an encoding to its bytes. NaN gives the least.
struct Rounder {
  /// `low` and `high` are further bounds, in steps.
  static HWY_INLINE Rounder of(const Encoding& encoding, float low = -infinity,
                               float high = infinity) {
    const auto least = static_cast<float>(-encoding.unsigned_zero());
    high = std::clamp(high, least, least + 255);
    low = std::clamp(low, least, high);
    const Ints least_byte =
        round_to_low_byte(Vector::all(low)) + Ints::all(encoding.unsigned_zero());
    const Ints each_byte = Ints::all(0x01010101);
    return {Vector::all(low),
            Vector::all(high),
            Ints::all(encoding.zero),
            Ints::all(encoding.unsigned_zero() * 0x00010001),
            (least_byte & Ints::all(0xFF)) * each_byte,
            Ints::all(encoding.is_signed ? 0x80 : 0) * each_byte};
  }

  HWY_INLINE void store(Vector steps, Byte* to, Index remaining = Vector::lanes) const {
    (round_to_low_byte(at_most(at_least(low, steps), high)) + zero).store_bytes(to, remaining);
  }

#if OFFRAMP_X86_VECTORS
  HWY_INLINE auto narrow(Twice<Vector> steps) const {
    const auto words =
        OFFRAMP_X86(packs_epi32)(OFFRAMP_X86(cvtps_epi32)(at_most(steps.low, high).raw.raw),
                                 OFFRAMP_X86(cvtps_epi32)(at_most(steps.high, high).raw.raw));
    return OFFRAMP_X86(adds_epi16)(words, zero_halves.raw.raw);
  }

  /// Narrowing one vector takes x86 nearly as long as narrowing four.
  HWY_INLINE void store(Four steps, Byte* to) const {
    const auto bytes = OFFRAMP_X86(packus_epi16)(narrow(steps.low), narrow(steps.high));
    store_packed_bytes(Ints{{OFFRAMP_X86(max_epu8)(bytes, least_bytes.raw.raw)}} ^ sign_bits, to);
  }
#else
  HWY_INLINE void store(Four steps, Byte* to) const {
    store(steps.low.low, to);
    store(steps.low.high, to + Vector::lanes);
    store(steps.high.low, to + 2 * Vector::lanes);
    store(steps.high.high, to + 3 * Vector::lanes);
  }
#endif

  Vector low;
  Vector high;
  Ints zero;
  // For narrowing through unsigned bytes: the zero point in each half of a lane, what `low` gives
  // in each byte, and the bits to flip afterwards.
  Ints zero_halves;
  Ints least_bytes;
  Ints sign_bits;
};

/// `source(i)` for four vectors in a row.
template <class Source>
HWY_INLINE Four four_from(const Source& source, Index i) {
  constexpr Index lanes = Vector::lanes;
  return {{source(i), source(i + lanes)}, {source(i + 2 * lanes), source(i + 3 * lanes)}};
}

/// What a Rescaling does to some of its columns, with the output's scale taken in.
struct ColumnFactors {
  static constexpr Index size = 64;

  HWY_INLINE void fill(const Rescaling& r, Index first, Index count, float steps_per_unit) {
    const Vector input_scale = Vector::all(r.input_scale * steps_per_unit);
    for (Index i = 0; i < count; i += Vector::lanes) {
      const Index column = first + i;
      (load_up_to<Vector>(r.weight_scales + column, count - i) * input_scale).store(scales + i);
      (load_bias<Vector>(r.finish, column, count - i) * Vector::all(steps_per_unit))
          .store(biases + i);
      if (r.sums != nullptr) {
        (Ints::load(r.correction.column_sums + column) * Ints::all(r.correction.input_offset))
            .store(offsets + i);
      }
    }
  }

  alignas(64) float scales[size];
  alignas(64) float biases[size];
  alignas(64) std::int32_t offsets[size];
};

enum class SumKind : std::uint8_t { Real, Integer, WithRowSums };

/// Reads the corrected sums of one row, from the first column of a ColumnFactors on.
template <SumKind kind>
struct SumReader {
  HWY_INLINE Vector operator()(Index i) const {
    const Index at = row * r.sums_stride + first + i;
    if constexpr (kind == SumKind::Real) {
      return Vector::load(r.real_sums + at);
    }
    Ints sums = Ints::load(r.sums + at) + Ints::load(factors.offsets + i);
    if constexpr (kind == SumKind::WithRowSums) {
      sums = sums - Ints::all(r.correction.row_sums[row]) *
                        Ints::load(r.correction.weight_zeros + first + i);
    }
    return to_floats(sums);
  }

  const Rescaling& r;
  const ColumnFactors& factors;
  Index row;
  Index first;
};

template <SumKind kind, bool to_bytes>
HWY_INLINE void rescale_row(const SumReader<kind>& sums, Index count, const Rounder& rounder) {
  const auto& [r, factors, row, first] = sums;
  const Index out = row * r.out_stride + first;
  Index i = 0;
  for (; i + Four::lanes <= count; i += Four::lanes) {
    Four values =
        four_from(sums, i) * Four::load(factors.scales + i) + Four::load(factors.biases + i);
    if constexpr (to_bytes) {
      rounder.store(values, r.bytes + out + i);
      continue;
    }
    if (r.finish.residual != nullptr) {
      values = values + Four::load(r.finish.residual + row * r.finish.residual_stride + first + i);
    }
    at_most(at_least(values, Four::all(r.finish.low)), Four::all(r.finish.high))
        .store(r.reals + out + i);
  }
  for (; i < count; i += Vector::lanes) {
    const Vector value =
        sums(i) * Vector::load(factors.scales + i) + Vector::load(factors.biases + i);
    if constexpr (to_bytes) {
      rounder.store(value, r.bytes + out + i, count - i);
    } else {
      store_up_to(finished(value, r.finish, row, first + i, count - i), r.reals + out + i,
                  count - i);
    }
  }
}

template <SumKind kind, bool to_bytes>
void rescale_as(const Rescaling& shared) {
  const Rescaling r = shared;  // A copy, which the stores cannot alias.
  const float steps_per_unit = to_bytes ? 1 / r.encoding.scale : 1;
  const Rounder rounder =
      Rounder::of(r.encoding, r.finish.low * steps_per_unit, r.finish.high * steps_per_unit);
  ColumnFactors factors;
  for (Index first = 0; first < r.columns; first += ColumnFactors::size) {
    const Index count = std::min(ColumnFactors::size, r.columns - first);
    factors.fill(r, first, count, steps_per_unit);
    for (Index row = 0; row < r.rows; ++row) {
      rescale_row<kind, to_bytes>({r, factors, row, first}, count, rounder);
    }
  }
}

template <bool to_bytes>
HWY_INLINE void rescale_to(const Rescaling& r) {
  if (r.sums == nullptr) {
    rescale_as<SumKind::Real, to_bytes>(r);
  } else if (r.correction.row_sums == nullptr) {
    rescale_as<SumKind::Integer, to_bytes>(r);
  } else {
    rescale_as<SumKind::WithRowSums, to_bytes>(r);
  }
}

inline void rescale(const Rescaling& r) {
  (r.bytes != nullptr ? rescale_to<true>(r) : rescale_to<false>(r));
}

inline void correct(const Rescaling& shared, std::int32_t* out) {
  const Rescaling r = shared;
  const auto& [input_offset, column_sums, row_sums, weight_zeros] = r.correction;
  for (Index row = 0; row < r.rows; ++row, out += r.out_stride) {
    for (Index i = 0; i < r.columns; i += Ints::lanes) {
      Ints sums = Ints::load(r.sums + row * r.sums_stride + i) +
                  Ints::load(column_sums + i) * Ints::all(input_offset);
      if (row_sums != nullptr) {
        sums = sums - Ints::all(row_sums[row]) * Ints::load(weight_zeros + i);
      }
      if (HWY_LIKELY(i + Ints::lanes <= r.columns)) {
        sums.store(out + i);
      } else {
        std::int32_t padded[Ints::lanes];
        sums.store(padded);
        std::memcpy(out + i, padded, (r.columns - i) * sizeof(std::int32_t));
      }
    }
  }
}

/// Reads bytes less their zero point.
struct StepReader {
  static HWY_INLINE StepReader of(const Byte* bytes, const Encoding& encoding) {
    return {bytes, Ints::all(encoding.is_signed ? 0x80 : 0), Ints::all(encoding.unsigned_zero())};
  }

  HWY_INLINE Vector operator()(Index i, Index remaining = Vector::lanes) const {
    return to_floats((Ints::load_bytes(bytes + i, remaining) ^ flip) - zero);
  }

  const Byte* bytes;
  Ints flip;
  Ints zero;
};

/// The same conversion as one row, if there are no gaps.
template <class From, class To>
HWY_INLINE Conversion<From, To> joined_rows(Conversion<From, To> c) {
  if (c.from_stride == c.columns && c.to_stride == c.columns) {
    c.columns *= std::exchange(c.rows, 1);
  }
  return c;
}

inline void decode(const Conversion<Byte, float>& shared) {
  const Conversion<Byte, float> c = joined_rows(shared);
  for (Index row = 0; row < c.rows; ++row) {
    const auto steps = StepReader::of(c.from + row * c.from_stride, c.encoding);
    float* to = c.to + row * c.to_stride;
    Index i = 0;
    if (c.encoding.scale == 1 && !c.encoding.is_signed) {
      // What a depthwise convolution asks for, in two thirds of the instructions.
      const StepReader plain{steps.bytes, Ints::all(0), steps.zero};
      for (; i + Four::lanes <= c.columns; i += Four::lanes) {
        four_from(plain, i).store(to + i);
      }
    }
    for (; i + Four::lanes <= c.columns; i += Four::lanes) {
      (four_from(steps, i) * Four::all(c.encoding.scale)).store(to + i);
    }
    for (; i < c.columns; i += Vector::lanes) {
      store_up_to(steps(i, c.columns - i) * Vector::all(c.encoding.scale), to + i, c.columns - i);
    }
  }
}

/// Divides by a scale in five instructions, where AVX-512's own division takes the time of twenty.
/// One correction of the product by the reciprocal rounds it as the quotient is (Brisebarre, Muller
/// and Raina). Values beyond any byte are cut short first, so that nothing overflows.
struct QuickDivider {
  static HWY_INLINE bool suits(float scale) {
    return Vector::lanes == max_lanes && scale > 0x1p-60F && scale < 0x1p60F;
  }

  HWY_INLINE Four operator()(Four x) const {
    x = at_most(at_least(x, Four::all(-512 * scale)), Four::all(512 * scale));
    const Four rough = x * Four::all(reciprocal);
    return mul_add(mul_add(rough, Four::all(-scale), x), Four::all(reciprocal), rough);
  }

  float scale;
  float reciprocal = 1 / scale;
};

inline void encode(const Conversion<float, Byte>& shared) {
  const Conversion<float, Byte> c = joined_rows(shared);
  const Rounder rounder = Rounder::of(c.encoding);
  const QuickDivider divider{c.encoding.scale};
  for (Index row = 0; row < c.rows; ++row) {
    const float* from = c.from + row * c.from_stride;
    Byte* to = c.to + row * c.to_stride;
    Index i = 0;
    for (; QuickDivider::suits(divider.scale) && i + Four::lanes <= c.columns; i += Four::lanes) {
      rounder.store(divider(Four::load(from + i)), to + i);
    }
    for (; i + Four::lanes <= c.columns; i += Four::lanes) {
      rounder.store(Four::load(from + i) / Four::all(c.encoding.scale), to + i);
    }
    for (; i < c.columns; i += Vector::lanes) {
      rounder.store(load_up_to<Vector>(from + i, c.columns - i) / Vector::all(c.encoding.scale),
                    to + i, c.columns - i);
    }
  }
}

inline void add_bytes(const ByteSum& shared) {
  const ByteSum sum = shared;
  const auto& [left, right] = sum.operands;
  const float left_scale = left.encoding.scale / sum.encoding.scale;
  const float right_scale = right.encoding.scale / sum.encoding.scale;
  const Rounder rounder =
      Rounder::of(sum.encoding, sum.low / sum.encoding.scale, sum.high / sum.encoding.scale);
  for (Index row = 0; row < sum.rows; ++row) {
    const auto a = StepReader::of(left.bytes + row * left.stride, left.encoding);
    const auto b = StepReader::of(right.bytes + row * right.stride, right.encoding);
    Byte* out = sum.out + row * sum.out_stride;
    Index i = 0;
    for (; i + Four::lanes <= sum.columns; i += Four::lanes) {
      rounder.store(
          four_from(a, i) * Four::all(left_scale) + four_from(b, i) * Four::all(right_scale),
          out + i);
    }
    for (; i < sum.columns; i += Vector::lanes) {
      const Index rest = sum.columns - i;
      rounder.store(a(i, rest) * Vector::all(left_scale) + b(i, rest) * Vector::all(right_scale),
                    out + i, rest);
    }
  }
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
