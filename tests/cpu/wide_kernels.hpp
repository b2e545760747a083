#pragma once

#include "backends/cpu/kernels/kernels.hpp"

namespace offramp::cpu {

/// The kernels over an emulated vector with AVX-512's 16 lanes and 32 registers. They have its
/// tiles, panels and tails on any processor, but none of its instructions.
const Kernels& wide_kernels();
const BFloat16Kernels& wide_bfloat16_kernels();

}  // namespace offramp::cpu
