#include "backends/cuda/codegen/dialect.hpp"

#include <bit>
#include <cmath>

#include "support/fail.hpp"
#include "tensor/dtype.hpp"

namespace offramp::cuda {
namespace {

using gpu::lower_case;
using gpu::saturated_bits;
using ir::BinaryKind;
using ir::UnaryKind;

/// The C operator that means `kind` for this type, if there is one.
const char* infix_of(BinaryKind kind, DType dtype) {
  const bool is_real = dtype != gpu::index_type && is_float(dtype);
  switch (kind) {
    case BinaryKind::Add: return is_real ? "+" : nullptr;
    case BinaryKind::Sub: return is_real ? "-" : nullptr;
    case BinaryKind::Mul: return is_real ? "*" : nullptr;
    case BinaryKind::Div: return is_real ? "/" : nullptr;
    case BinaryKind::And: return "&";
    case BinaryKind::Or: return "|";
    case BinaryKind::Xor: return "^";
    case BinaryKind::Equal: return "==";
    case BinaryKind::Less: return "<";
    case BinaryKind::LessEqual: return "<=";
    default: return nullptr;
  }
}

}  // namespace

std::string type_name(DType dtype) {
  switch (dtype) {
    case gpu::index_type: return "index_t";
    case DType::Bool: return "bool";
    case DType::Int8: return "signed char";
    case DType::UInt8: return "unsigned char";
    case DType::Int16: return "short";
    case DType::UInt16: return "unsigned short";
    case DType::Int32: return "int";
    case DType::UInt32: return "unsigned";
    case DType::Int64: return "long long";
    case DType::UInt64: return "unsigned long long";
    case DType::Float16: return "half";
    case DType::BFloat16: return "bfloat16";
    case DType::Float32: return "float";
    case DType::Float64: return "double";
    default: fail<UnsupportedError>("CUDA kernels have no {} type", dtype);
  }
}

std::string Dialect::constant(double value, DType dtype) const {
  if (dtype == DType::Bool) {
    return value > 0 ? "true" : "false";
  }
  if (dtype == DType::Float32) {
    const auto real = static_cast<float>(value);
    return std::isfinite(real)
               ? fmt::format("({:.8e}f)", real)
               : fmt::format("__uint_as_float({:#x})", std::bit_cast<std::uint32_t>(real));
  }
  if (dtype == DType::Float64) {
    return std::isfinite(value)
               ? fmt::format("({:.16e})", value)
               : fmt::format("__longlong_as_double({:#x})", std::bit_cast<std::uint64_t>(value));
  }
  return fmt::format("static_cast<{}>({:#x}ull)", type(dtype), saturated_bits(value, dtype));
}

std::string Dialect::unary(UnaryKind kind, DType dtype, Text x) const {
  const bool is_real = is_float(dtype);
  switch (kind) {
    case UnaryKind::Not: return (dtype == DType::Bool ? "!" : "~") + x;
    case UnaryKind::IsNan: return fmt::format("{0} != {0}", x);
    case UnaryKind::Abs:
    case UnaryKind::Neg:
    case UnaryKind::Sign: return fmt::format("op::{}({})", lower_case(to_string(kind)), x);
    case UnaryKind::Floor: return is_real ? "floor(" + x + ")" : x;
    case UnaryKind::Ceil: return is_real ? "ceil(" + x + ")" : x;
    case UnaryKind::Round: return is_real ? "rint(" + x + ")" : x;
    default: break;
  }
  if (!is_real) {
    return cast(DType::Float64, dtype, unary(kind, DType::Float64, cast(dtype, DType::Float64, x)));
  }
  switch (kind) {
    case UnaryKind::Reciprocal: return "1 / " + x;
    case UnaryKind::Softplus: return "op::softplus(" + x + ")";
    case UnaryKind::Sigmoid:
      return fmt::format("op::{}sigmoid({})",
                         narrow_results_ && dtype == DType::Float32 ? "quick_" : "", x);
    default: return fmt::format("{}({})", lower_case(to_string(kind)), x);
  }
}

std::string Dialect::binary(BinaryKind kind, DType dtype, Text a, Text b) const {
  if (const char* infix = infix_of(kind, dtype)) {
    return fmt::format("{} {} {}", a, infix, b);
  }
  const std::string name = kind == BinaryKind::ShiftLeft    ? "shift_left"
                           : kind == BinaryKind::ShiftRight ? "shift_right"
                                                            : lower_case(to_string(kind));
  return fmt::format("op::{}<{}>({}, {})", name, type(dtype), a, b);
}

std::string Dialect::cast(DType from, DType to, Text x) const {
  if (to == DType::Float16 || to == DType::BFloat16) {
    return fmt::format("widen(narrow<{}>({}))", type(to), x);
  }
  const bool truncates =
      from != gpu::index_type && to != gpu::index_type && is_float(from) && is_integer(to);
  return fmt::format("{}<{}>({})", truncates ? "op::truncate" : "static_cast", type(to), x);
}

std::string Dialect::multiply_high(Text a, Text b) const {
  return fmt::format("__umulhi({}, static_cast<unsigned>({}))", a, b);
}

std::string Dialect::vector_type(DType stored, int width) const {
  return fmt::format("Vector<{}, {}>", type(stored), width);
}

std::string Dialect::load(DType /*stored*/, int width, Text buffer, Text offset,
                          Text only_if) const {
  return fmt::format("load<{}>({} + {}{}{})", width, buffer, offset, only_if.empty() ? "" : ", ",
                     only_if);
}

std::string Dialect::element(DType /*stored*/, Text vector, int position) const {
  return fmt::format("widen({}.at[{}])", vector, position);
}

std::string Dialect::store(DType /*stored*/, Text buffer, Text offset,
                           const std::vector<std::string>& values) const {
  return fmt::format("store({} + {}, {});", buffer, offset, join(values));
}

std::string Dialect::reduce_group(ir::ReduceKind kind, DType dtype, Text array, int /*count*/,
                                  const gpu::Schedule& schedule) const {
  return fmt::format("reduce_group<{0}, {1}, {2}>({3}, {4}, []({5} a, {5} b) {{ return {6}; }});",
                     schedule.workgroup, schedule.group, schedule.spacing, array,
                     constant(gpu::identity_of(kind), dtype), type(dtype),
                     binary(combiner(kind), dtype, "a", "b"));
}

std::string Dialect::raise(gpu::Fault fault, Text found, Text limit) const {
  return fmt::format("raise_fault(faults, site, {}, {}, {});", static_cast<int>(fault), found,
                     limit);
}

}  // namespace offramp::cuda
