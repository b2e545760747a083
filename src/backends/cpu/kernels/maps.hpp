#pragma once

#include "backends/cpu/kernels/lanes.hpp"
#include "backends/cpu/kernels/math.hpp"
#include "backends/cpu/kernels/twice.hpp"

HWY_BEFORE_NAMESPACE();
namespace offramp::cpu::HWY_NAMESPACE {

/// Whether the function is a long chain of arithmetic.
constexpr bool is_long(MapKind kind) {
  return kind >= MapKind::Erf && kind <= MapKind::Mish;
}

/// The other functions that are too much code to unroll.
constexpr bool is_elementary(MapKind kind) {
  return kind >= MapKind::Log && kind <= MapKind::Cos;
}

template <MapKind kind, class V>
  requires(is_long(kind))
HWY_INLINE V apply(V x) {
  using enum MapKind;
  switch (kind) {
    case Erf: return erf(x);
    case Exp: return exp(x);
    case Sigmoid: return times_sigmoid(V::all(1), x);
    case Tanh: return tanh(x);
    case Silu: return times_sigmoid(x, x);
    case Gelu: return gelu(x);
    case GeluTanh: return gelu_tanh(x);
    case HardSwish: return x * clamp(polynomial(x, 0.5F, 1.0F / 6), 0, 1);
    default: return mish(x);
  }
}

template <MapKind kind, class V>
  requires(!is_long(kind))
HWY_INLINE V apply(V x) {
  using enum MapKind;
  const V zero = V::all(0);
  const V one = V::all(1);
  switch (kind) {
    case Abs: return abs(x);
    case Neg: return -x;
    case Sign: return select(less(zero, x), one, select(less(x, zero), -one, x));
    case Floor: return floor(x);
    case Ceil: return ceil(x);
    case Round: return round(x);
    case Sqrt: return sqrt(x);
    case Reciprocal: return one / x;
    case Log: return log(x);
    case Softplus: return softplus(x);
    case Sin: return sine_or_cosine<false>(x);
    case Cos: return sine_or_cosine<true>(x);
    case IsNan: return select(equal(x, x), zero, one);
    case IsZero: return select(equal(x, zero), one, zero);
    case IsNonZero: return select(equal(x, zero), zero, one);
    default: return x;
  }
}

template <MapKind kind, class V>
HWY_INLINE V apply(V a, V b) {
  using enum MapKind;
  const V zero = V::all(0);
  const V one = V::all(1);
  switch (kind) {
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return a * b;
    case Div: return a / b;
    case Min: return minimum(a, b);
    case Max: return maximum(a, b);
    case PRelu: return select(less(a, zero), a * b, a);
    case Equal: return select(equal(a, b), one, zero);
    case Less: return select(less(a, b), one, zero);
    default: return select(less_equal(a, b), one, zero);
  }
}

template <MapKind kind, class V>
HWY_INLINE V apply(V a, V b, V c) {
  return kind == MapKind::Select ? select(equal(a, V::all(0)), c, b) : mul_add(a, b, c);
}

/// Four vectors, each `step` floats after the one before.
template <class V, MapKind kind>
HWY_INLINE void map_four(const float* in, Index step, float* out, Index out_step) {
  const Interleaved<V> y = apply<kind>(Interleaved<V>{
      {V::load(in), V::load(in + step)}, {V::load(in + 2 * step), V::load(in + 3 * step)}});
  y.low.low.store(out);
  y.low.high.store(out + out_step);
  y.high.low.store(out + 2 * out_step);
  y.high.high.store(out + 3 * out_step);
}

/// The whole vectors of a long function: by fours along the rows, and then what is left of each row
/// by fours down the columns.
template <class V, MapKind kind>
HWY_INLINE void map_long(const MapBlock& block) {
  const MapBlock::Operand& in = block.operands[0];
  const Index along = block.columns / (4 * V::lanes) * (4 * V::lanes);
  for (Index row = 0; row < block.rows; ++row) {
    for (Index column = 0; column < along; column += 4 * V::lanes) {
      map_four<V, kind>(in.at(row, column), V::lanes & in.column_mask,
                        block.out + row * block.out_stride + column, V::lanes);
    }
  }
  for (Index column = along; column + V::lanes <= block.columns; column += V::lanes) {
    float* out = block.out + column;
    Index row = 0;
    for (; row + 4 <= block.rows; row += 4) {
      map_four<V, kind>(in.at(row, column), in.stride, out + row * block.out_stride,
                        block.out_stride);
    }
    for (; row < block.rows; ++row) {
      apply<kind>(V::load(in.at(row, column))).store(out + row * block.out_stride);
    }
  }
}

/// Steps through one row of an operand.
template <class V>
struct RowReader {
  HWY_INLINE V next() {
    const V value = V::load(at);
    at += step;
    return value;
  }

  const float* at;
  Index step;
};

template <class V, MapKind kind, std::size_t... operand>
HWY_INLINE void map_operands(const MapBlock& shared, std::index_sequence<operand...> /*unused*/) {
  const MapBlock block = shared;  // A copy, which the stores cannot alias.
  const Index whole = block.columns / V::lanes * V::lanes;
  if constexpr (is_long(kind)) {
    map_long<V, kind>(block);
  } else {
    for (Index row = 0; row < block.rows; ++row) {
      float* out = block.out + row * block.out_stride;
      RowReader<V> in[] = {
          {block.operands[operand].at(row, 0), V::lanes & block.operands[operand].column_mask}...};
      Index column = 0;
      for (; !is_elementary(kind) && column + 4 * V::lanes <= whole; column += 4 * V::lanes) {
        OFFRAMP_UNROLL
        for (int i = 0; i < 4; ++i) {
          apply<kind>(in[operand].next()...).store(out + column + i * V::lanes);
        }
      }
      for (; column < whole; column += V::lanes) {
        apply<kind>(in[operand].next()...).store(out + column);
      }
    }
  }
  const Index rest = block.columns - whole;
  for (Index row = 0; rest > 0 && row < block.rows; ++row) {
    apply<kind>(V::load_first(block.operands[operand].at(row, whole), rest)...)
        .store_first(block.out + row * block.out_stride + whole, rest);
  }
}

template <class V, MapKind kind>
void map_block(const MapBlock& block) {
  constexpr std::size_t operands = kind < MapKind::Add ? 1 : kind < MapKind::Select ? 2 : 3;
  map_operands<V, kind>(block, std::make_index_sequence<operands>());
}

template <class V>
void scale_rows(const RowSet& rows, const float* factors, float* out) {
  const Index size = rows.size;
  for (Index r = 0; r < rows.count; ++r, out += size) {
    const float* row = rows.row(r);
    const V factor = V::all(factors[r]);
    for (Index i = 0; i < size; i += V::lanes) {
      store_up_to(load_up_to<V>(row + i, size - i) * factor, out + i, size - i);
    }
  }
}

}  // namespace offramp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
