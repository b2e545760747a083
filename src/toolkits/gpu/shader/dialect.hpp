#pragma once

#include <map>

#include "toolkits/gpu/loop_ir/dialect.hpp"
#include "toolkits/gpu/shader/launch.hpp"

namespace offramp::shader {

/// The common ground of GLSL and OpenCL C (see launch.hpp).
///
/// Memory is read and written as unsigned words, and integers narrower than 32 bits are computed in
/// 32, so a device needs no arithmetic on small types. One object serves one shader.
class Dialect final : public gpu::Dialect {
 public:
  explicit Dialect(const Capabilities& capabilities) : capabilities_(&capabilities) {}

  /// The functions that printed code calls, to follow a back end's prelude.
  static std::string library(const Capabilities& capabilities);
  /// The bits of `values` as they lie in memory, of type `vector_type`.
  std::string pack(DType stored, const std::vector<std::string>& values) const;

  int variant() const override {
    const int subgroup = capabilities_->shuffles ? capabilities_->hardware.subgroup : 1;
    return (2 * subgroup) + (capabilities_->keeps_denormals ? 1 : 0);
  }
  std::vector<std::string> shared_arrays() const override;
  std::string type(DType dtype) const override;
  std::string constant(double value, DType dtype) const override;
  std::string unary(ir::UnaryKind kind, DType dtype, Text x) const override;
  std::string binary(ir::BinaryKind kind, DType dtype, Text a, Text b) const override;
  std::string cast(DType from, DType to, Text x) const override;
  std::string from_bits(Text word) const override { return "FLOAT_FROM_BITS(" + word + ")"; }
  std::string multiply_high(Text a, Text b) const override;
  std::string vector_type(DType stored, int width) const override;
  std::string load(DType stored, int width, Text buffer, Text offset, Text only_if) const override;
  std::string element(DType stored, Text vector, int position) const override;
  std::string store(DType stored, Text buffer, Text offset,
                    const std::vector<std::string>& values) const override;
  std::string reduce_group(ir::ReduceKind kind, DType dtype, Text array, int count,
                           const gpu::Schedule& schedule) const override;
  std::string team_barrier() const override { return "TEAM_BARRIER;"; }
  std::string raise(gpu::Fault fault, Text found, Text limit) const override;

 private:
  /// Whether the device takes denormals of this type for zero.
  bool flushes(DType dtype) const;
  std::string as(DType dtype, Text x) const;
  /// An integer of any type, wrapped into the range of `dtype`.
  std::string wrapped(DType dtype, Text x) const;
  std::string integer_binary(ir::BinaryKind kind, DType dtype, Text a, Text b) const;
  std::string real_binary(ir::BinaryKind kind, DType dtype, Text a, Text b) const;
  std::string truncated(DType from, DType to, Text x) const;

  const Capabilities* capabilities_;
  /// The length of the shared array of each type.
  mutable std::map<std::string, int> shared_lengths_;
};

}  // namespace offramp::shader
