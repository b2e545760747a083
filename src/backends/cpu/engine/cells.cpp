#include "backends/cpu/engine/cells.hpp"

#include <algorithm>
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

  static Cell widen(T value) {
    return is_real ? Cell{.real = static_cast<double>(value)}
                   : Cell{.integer = static_cast<std::int64_t>(value)};
  }
  static T narrow(Cell cell) {
    return is_real ? static_cast<T>(cell.real) : static_cast<T>(cell.integer);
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

  static Cell widen(Stored value) { return {.integer = value != 0 ? 1 : 0}; }
  static Stored narrow(Cell cell) { return cell.integer != 0 ? 1 : 0; }
  static Stored from_real(double value) { return value != 0 ? 1 : 0; }
  static Stored from_integer(std::uint64_t value) { return value != 0 ? 1 : 0; }
};

template <DType dtype>
struct NarrowFloat {
  using Stored = std::uint16_t;
  static constexpr bool is_real = true;

  static Cell widen(Stored bits) { return {.real = decode_narrow_float(dtype, bits)}; }
  static Stored narrow(Cell cell) { return from_real(cell.real); }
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

void round_cells(DType dtype, Cell* cells, Index count) {
  if (bit_width(dtype) < 64) {
    cast_cells(is_float(dtype) ? DType::Float64 : DType::Int64, dtype, cells, count, cells);
  }
}

/// The common operations, without a call for each element; false for the others.
template <class Number, class Exact>
bool apply_common(ir::BinaryKind kind, Number Cell::* field, const Cell* a, const Cell* b,
                  Index count, Cell* out) {
  const auto each = [&](auto Cell::* result, auto function) {
    for (Index i = 0; i < count; ++i) {
      out[i].*result = function(a[i].*field, b[i].*field);
    }
    return true;
  };
  switch (kind) {
    case ir::BinaryKind::Add: return each(field, std::plus<Exact>());
    case ir::BinaryKind::Sub: return each(field, std::minus<Exact>());
    case ir::BinaryKind::Mul: return each(field, std::multiplies<Exact>());
    case ir::BinaryKind::Equal: return each(&Cell::integer, std::equal_to<Number>());
    case ir::BinaryKind::Less: return each(&Cell::integer, std::less<Number>());
    case ir::BinaryKind::LessEqual: return each(&Cell::integer, std::less_equal<Number>());
    default: return false;
  }
}

}  // namespace

bool has_cells(DType dtype) {
  return with_format(dtype, [](auto /*format*/) {});
}

void load_cells(DType dtype, const std::byte* from, Index stride, Index count, Cell* to) {
  with_format(dtype, [&]<class Format>(Format /*format*/) {
    for (Index i = 0; i < count; ++i) {
      to[i] = Format::widen(element<typename Format::Stored>(from, i * stride));
    }
  });
}

void store_cells(DType dtype, const Cell* from, Index count, std::byte* to) {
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
      const Cell cell = Format::widen(element<Stored>(from, i * stride));
      if constexpr (Format::is_real) {
        to[i] = static_cast<float>(cell.real);
      } else if constexpr (std::is_same_v<Stored, std::uint64_t>) {
        to[i] = static_cast<float>(static_cast<std::uint64_t>(cell.integer));
      } else {
        to[i] = static_cast<float>(cell.integer);
      }
    }
  });
}

void cast_cells(DType from, DType to, const Cell* x, Index count, Cell* out) {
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

void apply_cells(ir::UnaryKind kind, DType dtype, const Cell* x, Index count, Cell* out) {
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
    round_cells(dtype, out, count);
  }
}

void apply_cells(ir::BinaryKind kind, DType dtype, const Cell* a, const Cell* b, Index count,
                 Cell* out) {
  if (is_float(dtype)) {
    if (!apply_common<double, double>(kind, &Cell::real, a, b, count, out)) {
      for (Index i = 0; i < count; ++i) {
        out[i].real = ir::apply(kind, a[i].real, b[i].real);
      }
    }
  } else if (dtype == DType::UInt64 ||
             !apply_common<std::int64_t, std::uint64_t>(kind, &Cell::integer, a, b, count, out)) {
    for (Index i = 0; i < count; ++i) {
      out[i].integer = ir::apply(kind, a[i].integer, b[i].integer, dtype);
    }
  }
  if (!ir::is_comparison(kind)) {
    round_cells(dtype, out, count);
  }
}

}  // namespace offramp::cpu
