#pragma once

#include "toolkits/gpu/loop_ir/dialect.hpp"

namespace offramp::cuda {

/// The name that device code has for a stored type.
std::string type_name(DType dtype);

/// CUDA C++, with the functions of device/scalar.cuh.
class Dialect final : public gpu::Dialect {
 public:
  /// `narrow_results` allows functions that are only as exact as 16-bit floats need.
  explicit Dialect(bool narrow_results) : narrow_results_(narrow_results) {}

  int variant() const override { return narrow_results_ ? -1 : -2; }
  std::string type(DType dtype) const override { return type_name(dtype); }
  std::string constant(double value, DType dtype) const override;
  std::string unary(ir::UnaryKind kind, DType dtype, Text x) const override;
  std::string binary(ir::BinaryKind kind, DType dtype, Text a, Text b) const override;
  std::string cast(DType from, DType to, Text x) const override;
  std::string from_bits(Text word) const override { return "__uint_as_float(" + word + ")"; }
  std::string multiply_high(Text a, Text b) const override;
  std::string vector_type(DType stored, int width) const override;
  std::string load(DType stored, int width, Text buffer, Text offset, Text only_if) const override;
  std::string element(DType stored, Text vector, int position) const override;
  std::string store(DType stored, Text buffer, Text offset,
                    const std::vector<std::string>& values) const override;
  std::string reduce_group(ir::ReduceKind kind, DType dtype, Text array, int count,
                           const gpu::Schedule& schedule) const override;
  std::string team_barrier() const override { return "__syncthreads();"; }
  std::string raise(gpu::Fault fault, Text found, Text limit) const override;

 private:
  bool narrow_results_;
};

}  // namespace offramp::cuda
