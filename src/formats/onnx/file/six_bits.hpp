#pragma once

#include <string>

#include "offramp/tensor.hpp"

// A 6-bit float takes a byte in memory, whereas a file's raw data has four in three bytes.

namespace offramp::onnx {

bool has_six_bits(DType dtype);
/// The bytes that `count` of them take in a file.
std::int64_t six_bit_bytes(std::int64_t count);

/// `packed` is a vector of `six_bit_bytes` bytes.
Tensor unpack_six_bits(const Tensor& packed, DType dtype, const Shape& shape);
std::string pack_six_bits(std::string_view elements);

}  // namespace offramp::onnx
