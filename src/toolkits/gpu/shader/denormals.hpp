#pragma once

#include <optional>
#include <string>

#include "ir/scalar_expr.hpp"

// For devices whose float32 arithmetic takes denormals for zero. The ops that would turn that into
// a large difference work on the bits instead: comparisons, signs, roots, logarithms, quotients,
// and adding a denormal constant. Other sums and products are left to flush, as they are most of a
// kernel's work.

namespace offramp::shader {

/// The functions that the spellings below call.
extern const char* const denormal_library;

std::string denormal_literal(float value);

/// None if the usual spelling will do.
std::optional<std::string> keeping_denormals(ir::UnaryKind kind, const std::string& x);
std::optional<std::string> keeping_denormals(ir::BinaryKind kind, const std::string& a,
                                             const std::string& b);

}  // namespace offramp::shader
