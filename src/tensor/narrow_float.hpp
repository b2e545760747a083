#pragma once

#include <cstdint>

#include "tensor/convert.hpp"

// The bit patterns of the floating-point types narrower than 32 bits.

namespace offramp {

double decode_narrow_float(DType dtype, std::uint16_t bits);

/// Rounds to nearest even, in one step. `rules` apply to the 8-bit types only.
std::uint16_t encode_narrow_float(DType dtype, double value, CastRules rules);

}  // namespace offramp
