#pragma once

// Each isa_*.cpp picks one Highway target and then includes the kernels. They are compiled for it
// alone, in a namespace of its own, as templates over a vector type `V` like that of vector.hpp.

// Allocating registers loop by loop, GCC spills a sum inside the largest tiles. Its expression
// replacement undoes the interleaving of independent chains.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("ira-region=one", "no-tree-ter")
#endif

#define HWY_COMPILE_ONLY_STATIC
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "backends/cpu/kernels/kernels.hpp"

/// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define OFFRAMP_UNROLL _Pragma("GCC unroll 32")
