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

template <MapKind kind, class V>
  requires(is_long(kind))
HWY_INLINE V apply(V x) {
  using enum MapKind;
  switch (kind) {
    case Erf: return erf(x);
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
    case Exp: return exp(x);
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

template <class V, MapKind kind, std::size_t... operand>
HWY_INLINE void map_operands(const MapBlock& shared, std::index_sequence<operand...> /*unused*/) {
  const MapBlock block = shared;  // A copy, which the stores cannot alias.
  for (Index row = 0; row < block.rows; ++row) {
    float* out = block.out + row * block.out_stride;
    Index column = 0;
    if constexpr (is_long(kind)) {
      using Several = Interleaved<V>;
      const MapBlock::Operand& in = block.operands[0];
      for (; in.column_mask != 0 && column + Several::lanes <= block.columns;
           column += Several::lanes) {
        apply<kind>(Several::load(in.at(row, column))).store(out + column);
      }
    }
    for (; column + V::lanes <= block.columns; column += V::lanes) {
      apply<kind>(V::load(block.operands[operand].at(row, column))...).store(out + column);
    }
    if (const Index rest = block.columns - column; rest > 0) {
      apply<kind>(V::load_first(block.operands[operand].at(row, column), rest)...)
          .store_first(out + column, rest);
    }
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
