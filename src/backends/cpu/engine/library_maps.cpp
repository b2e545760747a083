#include "backends/cpu/engine/library_maps.hpp"

#include <cmath>

namespace offramp::cpu {
namespace {

template <float (*function)(float)>
void map_one(const MapBlock& block) {
  for (Index row = 0; row < block.rows; ++row) {
    for (Index column = 0; column < block.columns; ++column) {
      block.out[row * block.out_stride + column] = function(*block.operands[0].at(row, column));
    }
  }
}

template <float (*function)(float, float)>
void map_two(const MapBlock& block) {
  for (Index row = 0; row < block.rows; ++row) {
    for (Index column = 0; column < block.columns; ++column) {
      block.out[row * block.out_stride + column] =
          function(*block.operands[0].at(row, column), *block.operands[1].at(row, column));
    }
  }
}

float softplus(float x) {
  return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x)));
}

float differ(float a, float b) {
  return a != b ? 1 : 0;
}

}  // namespace

MapFunction library_map(ir::UnaryKind kind) {
  using enum ir::UnaryKind;
  switch (kind) {
    case Log: return map_one<logf>;
    case Softplus: return map_one<softplus>;
    case Sin: return map_one<sinf>;
    case Cos: return map_one<cosf>;
    case Tan: return map_one<tanf>;
    case Asin: return map_one<asinf>;
    case Acos: return map_one<acosf>;
    case Atan: return map_one<atanf>;
    case Sinh: return map_one<sinhf>;
    case Cosh: return map_one<coshf>;
    case Asinh: return map_one<asinhf>;
    case Acosh: return map_one<acoshf>;
    case Atanh: return map_one<atanhf>;
    default: return nullptr;
  }
}

MapFunction library_map(ir::BinaryKind kind) {
  switch (kind) {
    case ir::BinaryKind::Pow: return map_two<powf>;
    case ir::BinaryKind::Fmod: return map_two<fmodf>;
    case ir::BinaryKind::Xor: return map_two<differ>;
    default: return nullptr;
  }
}

}  // namespace offramp::cpu
