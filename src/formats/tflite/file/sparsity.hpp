#pragma once

#include "formats/tflite/file/flat_table.hpp"

namespace offramp::tflite {

/// The dense tensor of `shape` for which a SparsityParameters table places the vector `values`.
Tensor densify(const FlatTable& sparsity, const Tensor& values, const Shape& shape);

}  // namespace offramp::tflite
