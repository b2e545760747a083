#include "backends/cpu/engine/wide_scalars.hpp"

#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <type_traits>

#include "ir/ops/arithmetic.hpp"
#include "tensor/dtype.hpp"
#include "tensor/narrow_float.hpp"

namespace offramp::cpu {
namespace {

/// How one type lies in memory.
template <class T>
struct Native {
  using Stored = T;
  static constexpr bool is_real = std::is_floating_point_v<T>;

  static WideScalar widen(T value) {
    return is_real ? WideScalar{.real = static_cast<double>(value)}
                   : WideScalar{.integer = static_cast<std::int64_t>(value)};
  }
  static T narrow(WideScalar scalar) {
    return is_real ? static_cast<T>(scalar.real) : static_cast<T>(scalar.integer);
  }
  /// Integers saturate, and NaN gives zero. Those of under 32 bits then wrap.
  static T from_real(double value) {
    if constexpr (sizeof(T) < sizeof(std::int32_t)) {
      return static_cast<T>(Native<std::int32_t>::from_real(value));
    }
    using Range = std::numeric_limits<T>;
    if (!is_real && !(value > Range::lowest() && value < static_cast<double>(Range::max()))) {
      return std::isnan(value) ? 0 : value > 0 ? Range::max() : Range::lowest();
    }
    return static_cast<T>(value);
  }
  template <class Integer>
  static T from_integer(Integer value) {
    return static_cast<T>(value);
  }
};

struct Boolean {
  using Stored = std::uint8_t;
  static constexpr bool is_real = false;

  static WideScalar widen(Stored value) { return {.integer = value != 0 ? 1 : 0}; }
  static Stored narrow(WideScalar scalar) { return scalar.integer != 0 ? 1 : 0; }
  static Stored from_real(double value) { return value != 0 ? 1 : 0; }
  static Stored from_integer(std::uint64_t value) { return value != 0 ? 1 : 0; }
};

template <DType dtype>
struct NarrowFloat {
  using Stored = std::uint16_t;
  static constexpr bool is_real = true;

  static WideScalar widen(Stored bits) { return {.real = decode_narrow_float(dtype, bits)}; }
  static Stored narrow(WideScalar scalar) { return from_real(scalar.real); }
  static Stored from_real(double value) { return encode_narrow_float(dtype, value, {}); }
  template <class Integer>
  static Stored from_integer(Integer value) {
    return from_real(static_cast<double>(value));
  }
};

/// Calls `visit` with the type's format; false if it has none.
template <class Visitor>
bool with_format(DType dtype, const Visitor& visit) {
  switch (dtype) {
    case DType::Float32: visit(Native<float>{}); return true;
    case DType::Float64: visit(Native<double>{}); return true;
    case DType::Int8: visit(Native<std::int8_t>{}); return true;
    case DType::UInt8: visit(Native<std::uint8_t>{}); return true;
    case DType::Int16: visit(Native<std::int16_t>{}); return true;
    case DType::UInt16: visit(Native<std::uint16_t>{}); return true;
    case DType::Int32: visit(Native<std::int32_t>{}); return true;
    case DType::UInt32: visit(Native<std::uint32_t>{}); return true;
    case DType::Int64: visit(Native<std::int64_t>{}); return true;
    case DType::UInt64: visit(Native<std::uint64_t>{}); return true;
    case DType::Bool: visit(Boolean{}); return true;
    case DType::Float16: visit(NarrowFloat<DType::Float16>{}); return true;
    case DType::BFloat16: visit(NarrowFloat<DType::BFloat16>{}); return true;
    default: return false;
  }
}

template <class T>
T element(const std::byte* data, Index index) {
  T value;
  std::memcpy(&value, data + index * Index{sizeof(T)}, sizeof(T));
  return value;
}

void round_wide(DType dtype, WideScalar* scalars, Index count) {
  if (bit_width(dtype) < 64) {
    cast_wide(is_float(dtype) ? DType::Float64 : DType::Int64, dtype, scalars, count, scalars);
  }
}

/// The common operations, without a call for each element; false for the others.
template <class Number, class Exact>
bool apply_common(ir::BinaryKind kind, Number WideScalar::* field, const WideScalar* a,
                  const WideScalar* b, Index count, WideScalar* out) {
  const auto each = [&](auto WideScalar::* result, auto function) {
#pragma GCC unroll 4
    for (Index i = 0; i < count; ++i) {
      out[i].*result = function(a[i].*field, b[i].*field);
    }
    return true;
  };
  const auto by_twos = [=](auto function) {
    using Two [[gnu::vector_size(2 * sizeof(WideScalar))]] = Exact;
    Index i = 0;
#pragma GCC unroll 4
    for (; i + 2 <= count; i += 2) {
      Two left;
      Two right;
      std::memcpy(&left, a + i, sizeof(left));
      std::memcpy(&right, b + i, sizeof(right));
      const Two results = function(left, right);
      std::memcpy(out + i, &results, sizeof(results));
    }
    if (i < count) {
      out[i].*field = function(static_cast<Exact>(a[i].*field), static_cast<Exact>(b[i].*field));
    }
    return true;
  };
  switch (kind) {
    case ir::BinaryKind::Add: return by_twos(std::plus());
    case ir::BinaryKind::Sub: return by_twos(std::minus());
    case ir::BinaryKind::Mul: return by_twos(std::multiplies());
    case ir::BinaryKind::Equal: return each(&WideScalar::integer, std::equal_to<Number>());
    case ir::BinaryKind::Less: return each(&WideScalar::integer, std::less<Number>());
    case ir::BinaryKind::LessEqual: return each(&WideScalar::integer, std::less_equal<Number>());
    default: return false;
  }
}

}  // namespace

bool can_widen(DType dtype) {
  return with_format(dtype, [](auto /*format*/) {});
}

void load_wide(DType dtype, const std::byte* from, Index stride, Index count, WideScalar* to) {
  with_format(dtype, [&]<class Format>(Format /*format*/) {
    for (Index i = 0; i < count; ++i) {
      to[i] = Format::widen(element<typename Format::Stored>(from, i * stride));
    }
  });
}

void store_wide(DType dtype, const WideScalar* from, Index count, std::byte* to) {
  with_format(dtype, [&]<class Format>(Format /*format*/) {
    for (Index i = 0; i < count; ++i) {
      const auto stored = Format::narrow(from[i]);
      std::memcpy(to + i * sizeof(stored), &stored, sizeof(stored));
    }
  });
}

void load_floats(DType dtype, const std::byte* from, Index stride, Index count, float* to) {
  with_format(dtype, [&]<class Format>(Format /*format*/) {
    using Stored = typename Format::Stored;
    for (Index i = 0; i < count; ++i) {
      const WideScalar scalar = Format::widen(element<Stored>(from, i * stride));
      if constexpr (Format::is_real) {
        to[i] = static_cast<float>(scalar.real);
      } else if constexpr (std::is_same_v<Stored, std::uint64_t>) {
        to[i] = static_cast<float>(static_cast<std::uint64_t>(scalar.integer));
      } else {
        to[i] = static_cast<float>(scalar.integer);
      }
    }
  });
}

void cast_wide(DType from, DType to, const WideScalar* x, Index count, WideScalar* out) {
  const bool from_real = is_float(from);
  with_format(to, [&]<class Format>(Format /*format*/) {
    for (Index i = 0; i < count; ++i) {
      out[i] = Format::widen(from_real ? Format::from_real(x[i].real)
                             : from == DType::UInt64
                                 ? Format::from_integer(static_cast<std::uint64_t>(x[i].integer))
                                 : Format::from_integer(x[i].integer));
    }
  });
}

void apply_wide(ir::UnaryKind kind, DType dtype, const WideScalar* x, Index count,
                WideScalar* out) {
  const bool real = is_float(dtype);
  for (Index i = 0; i < count; ++i) {
    if (kind == ir::UnaryKind::IsNan) {
      out[i].integer = real && std::isnan(x[i].real) ? 1 : 0;
    } else if (real) {
      out[i].real = ir::apply(kind, x[i].real);
    } else {
      out[i].integer = ir::apply(kind, x[i].integer, dtype);
    }
  }
  if (kind != ir::UnaryKind::IsNan) {
    round_wide(dtype, out, count);
  }
}

void apply_wide(ir::BinaryKind kind, DType dtype, const WideScalar* a, const WideScalar* b,
                Index count, WideScalar* out) {
  if (is_float(dtype)) {
    if (!apply_common<double, double>(kind, &WideScalar::real, a, b, count, out)) {
      for (Index i = 0; i < count; ++i) {
        out[i].real = ir::apply(kind, a[i].real, b[i].real);
      }
    }
  } else if (dtype == DType::UInt64 || !apply_common<std::int64_t, std::uint64_t>(
                                           kind, &WideScalar::integer, a, b, count, out)) {
    for (Index i = 0; i < count; ++i) {
      out[i].integer = ir::apply(kind, a[i].integer, b[i].integer, dtype);
    }
  }
  if (!ir::is_comparison(kind)) {
    round_wide(dtype, out, count);
  }
}

}  // namespace offramp::cpu
