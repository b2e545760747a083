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

float differ(float a, float b) {
  return a != b ? 1 : 0;
}

}  // namespace

MapFunction library_map(ir::UnaryKind kind) {
  using enum ir::UnaryKind;
  switch (kind) {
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
